# volume-init-webhook listens on its node's own address, for a control plane that cannot reach pods. Its namespace
# becomes privileged, as Pod Security asks for that.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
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
          hostNetwork: true
          containers:
          - name: volume-init-webhook
            env:
            - {name: PVKIT_METRICS_BIND_ADDRESS, value: ":19080"}
            - {name: PVKIT_HEALTH_PROBE_BIND_ADDRESS, value: ":19081"}
            - {name: PVKIT_PORT, value: "19443"}
- target: {kind: Deployment, name: volume-init-webhook}
  patch: |
    - op: replace
      path: /spec/template/spec/containers/0/ports
      value:
      - {name: metrics, containerPort: 19080}
      - {name: probes, containerPort: 19081}
      - {name: admission, containerPort: 19443}
