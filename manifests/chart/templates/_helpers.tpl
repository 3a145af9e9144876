{{/*
Removes every null from a dictionary, in place. Helm does that itself only for a key that values.yaml has, and not in
every version when this is a subchart.
*/}}
{{- define "pvkit.removeNulls" -}}
{{- range $key, $value := . }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := unset $ $key }}
  {{- else if kindIs "map" $value }}
    {{- include "pvkit.removeNulls" $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Each of the following takes a dictionary with root (the chart), name (a service) and values (that service's). */}}

{{- define "pvkit.labels" -}}
{{ merge (dict "app.kubernetes.io/name" .name "app.kubernetes.io/part-of" "pvkit") (.values.extraLabels | default dict) | toYaml }}
{{- end }}

{{- define "pvkit.image" -}}
{{- $image := .values.image | default dict }}
{{- $registry := .root.Values.imageRegistry | default "localhost/pvkit" | trimSuffix "/" }}
{{- /* A values file makes a float of a tag such as 20261228, which would be printed as 2.0261228e+07. */}}
{{- $tag := get $image "tag" }}
{{- $tag = ternary (int64 $tag) $tag (kindIs "float64" $tag) | toString -}}
{{ $image.repository | default (printf "%s/%s" $registry .name) }}:{{ $tag | default .root.Chart.AppVersion }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The names that the webhook adds to the pods that get its image, as a JSON list. */}}
{{- define "pvkit.fixerPullSecrets" -}}
{{- $names := list }}
{{- if and (eq .name "volume-init-webhook") (ne (toString .values.fixerPullSecret) "false") }}
  {{- range .root.Values.imagePullSecrets }}{{ $names = append $names .name }}{{ end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* The fields of a pod that say where it runs. pod is the service's values, or the node agent's. */}}
{{- define "pvkit.placement" -}}
enableServiceLinks: false
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.pod $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "pvkit.probes" -}}
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{/*
The objects of one file, which is a copy of kustomize's, with what kustomize would change in them: the namespace, the
name, labels and selectors.
*/}}
{{- define "pvkit.objects" -}}
{{- range splitList "\n---\n" (.root.Files.Get .file) }}
{{- /* The namespace is replaced in JSON, where it has quotes, so that one such as 123 stays a string. */}}
{{- $object := fromYaml . | toJson | replace (printf "%s-system" $.name) $.root.Release.Namespace | fromJson }}
{{- $metadata := $object.metadata }}
{{- $_ := set $metadata "labels" (include "pvkit.labels" $ | fromYaml) }}
{{- if eq $metadata.name "optional" }}
  {{- $_ := set $metadata "name" $.name }}
  {{- $_ := set $metadata "namespace" $.root.Release.Namespace }}
  {{- $_ := unset $metadata "annotations" }}
  {{- with $object.spec.selector | default $object.spec.podSelector }}
    {{- if and ($.values.nodeAgent).enabled (ne $object.kind "PodDisruptionBudget") }}
      {{- $both := dict "key" "app.kubernetes.io/name" "operator" "In" "values" (list $.name "volume-init-agent") }}
      {{- $_ := set . "matchExpressions" (list $both) }}
    {{- else }}
      {{- $_ := set .matchLabels "app.kubernetes.io/name" $.name }}
    {{- end }}
  {{- end }}
{{- end }}
{{- /* Helm would remove the provisioner's rights before its pod has ended, and perhaps before it has put back a PV that it is moving. */}}
{{- if or (has $object.kind (list "CustomResourceDefinition" "StorageClass")) (eq $.file "files/base/nfs-provisioner/rbac.yaml") }}
  {{- $_ := merge $metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
{{- if eq $object.kind "MutatingWebhookConfiguration" }}
  {{- if $.values.failClosed }}
    {{- $_ := set (first $object.webhooks) "failurePolicy" "Fail" }}
  {{- end }}
  {{- if $.values.certManager }}
    {{- $_ := set $metadata.annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $.root.Release.Namespace $.name) }}
  {{- end }}
{{- end }}
{{- if and (eq $object.kind "ClusterRole") (eq $metadata.name $.name) }}
  {{- with include "pvkit.fixerPullSecrets" $ | fromJsonArray }}
    {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" . "verbs" (list "list" "watch") }}
    {{- $_ := set $object "rules" (prepend $object.rules $rule) }}
  {{- end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
