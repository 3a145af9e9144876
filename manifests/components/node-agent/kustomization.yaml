# A DaemonSet prepares the volumes of pods that may have no root container. It mounts directories of the node, so
# this sets the Pod Security level of volume-init-webhook's own namespace to privileged. It needs Kubernetes 1.30.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
- quota.yaml
patches:
- target: {kind: DaemonSet, name: volume-init-agent}
  patch: '[{"op": "remove", "path": "/metadata/annotations/config.kubernetes.io~1local-config"}]'
- target: {kind: Namespace, name: volume-init-webhook-system}
  patch: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: volume-init-webhook-system
      labels: {pod-security.kubernetes.io/enforce: privileged}
- target: {kind: Deployment, name: volume-init-webhook}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: volume-init-webhook}
    spec:
      template:
        spec:
          containers:
          - name: volume-init-webhook
            env:
            - {name: PVKIT_NODE_AGENT, value: fallback}
# These two take effect with the components prometheus and network-policy.
- target: {kind: PodMonitor, name: volume-init-webhook}
  patch: |
    - op: replace
      path: /spec/selector
      value:
        matchLabels: {app.kubernetes.io/part-of: pvkit}
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [volume-init-webhook, volume-init-agent]}
- target: {kind: NetworkPolicy, name: volume-init-webhook}
  patch: |
    - op: replace
      path: /spec/podSelector
      value:
        matchLabels: {app.kubernetes.io/part-of: pvkit}
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [volume-init-webhook, volume-init-agent]}
