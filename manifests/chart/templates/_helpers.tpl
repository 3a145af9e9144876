{{/* Each of these takes a dictionary with root (the chart), name (a service) and values (that service's). */}}

{{- define "pvkit.labels" -}}
{{ merge (dict "app.kubernetes.io/name" .name "app.kubernetes.io/part-of" "pvkit") .values.extraLabels | toYaml }}
{{- end }}

{{- define "pvkit.image" -}}
{{- $image := .values.image -}}
{{ $image.repository | default (printf "%s/%s" .root.Values.imageRegistry .name) }}:{{ $image.tag | default .root.Chart.AppVersion }}
{{- with $image.digest }}@{{ . }}{{ end }}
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
{{- $text := .root.Files.Get .file | replace (printf "%s-system" .name) .root.Release.Namespace -}}
{{- range splitList "\n---\n" $text }}
{{- $object := fromYaml . }}
{{- $metadata := $object.metadata }}
{{- $_ := set $metadata "labels" (include "pvkit.labels" $ | fromYaml) }}
{{- if eq $metadata.name "optional" }}
  {{- $_ := set $metadata "name" $.name }}
  {{- $_ := set $metadata "namespace" $.root.Release.Namespace }}
  {{- $_ := unset $metadata "annotations" }}
  {{- with $object.spec.selector | default $object.spec.podSelector }}
    {{- $_ := set .matchLabels "app.kubernetes.io/name" $.name }}
  {{- end }}
{{- end }}
{{- if has $object.kind (list "CustomResourceDefinition" "StorageClass") }}
  {{- $_ := merge $metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
{{- if eq $object.kind "MutatingWebhookConfiguration" }}
  {{- if $.values.failClosed }}
    {{- $_ := set (first $object.webhooks) "failurePolicy" "Fail" }}
  {{- end }}
  {{- if $.values.certManager }}
    {{- $_ := set $metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/%s" $.root.Release.Namespace $.name)) }}
  {{- end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
