{{/* The directories that the node agent mounts, by name, as JSON. Each preset is the component node-agent-PRESET. */}}
{{- define "pvkit.agentDirectories" -}}
{{- $presets := dict
  "kind" (dict "var-local-path" "/var/local-path-provisioner")
  "talos" (dict "user-volumes" "/var/mnt" "var-local-path" "/var/local-path-provisioner")
  "kubelet" (dict "kubelet" "/var/lib/kubelet/pods")
  "k3s" (dict "k3s" "/var/lib/rancher/k3s/storage")
  "gke" (dict "kubelet" "/var/lib/kubelet/pods")
}}
{{- $directories := .folders | default dict | deepCopy }}
{{- $chosen := without (.presets | default list) "openshift" }}
{{- if and (or (has "gke" $chosen) (has "talos" $chosen)) (eq (get $directories "local-path") "/opt/local-path-provisioner") }}
  {{- $_ := unset $directories "local-path" }}
{{- end }}
{{- range $preset := $chosen }}
  {{- range $name, $path := get $presets $preset }}
    {{- if not (or (hasKey $directories $name) (has $path (values $directories))) }}
      {{- $_ := set $directories $name $path }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $directories }}
{{- end }}

{{- define "pvkit.agent" -}}
{{- $agent := .values.nodeAgent -}}
{{- $directories := include "pvkit.agentDirectories" $agent | fromJson -}}
{{- $withoutMounts := list "/opt/local-path-provisioner" "/var/lib/rancher/k3s/storage" "/var/local-path-provisioner" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: volume-init-agent
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "pvkit.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: volume-init-agent, app.kubernetes.io/part-of: pvkit}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "pvkit.labels" (dict "name" "volume-init-agent" "values" .values) | nindent 8 }}
    spec:
      serviceAccountName: volume-init-agent
      {{- include "pvkit.placement" (dict "root" .root "pod" $agent) | nindent 6 }}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        seLinuxOptions: {type: spc_t}
      containers:
      - name: volume-init-agent
        image: {{ include "pvkit.image" . | quote }}
        imagePullPolicy: IfNotPresent
        args: {{ concat (list "agent" "--node-name=$(NODE_NAME)") ($agent.extraArgs | default list) | toJson }}
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        - {name: PVKIT_METRICS_BIND_ADDRESS, value: ":8080"}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        {{- include "pvkit.probes" . | nindent 8 }}
        resources: {{ $agent.resources | default dict | toJson }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID]}
        volumeMounts:
        {{- range $name, $path := $directories }}
        - name: {{ quote $name }}
          mountPath: {{ printf "/host%s" $path | quote }}
          {{- with get ($agent.mountPropagation | default dict) $name | default (ternary "" "HostToContainer" (has $path $withoutMounts)) }}
          mountPropagation: {{ . }}
          {{- end }}
        {{- end }}
      volumes:
      {{- range $name, $path := $directories }}
      - name: {{ quote $name }}
        hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
      {{- end }}
{{- end }}
