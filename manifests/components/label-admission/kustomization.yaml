# pv-label-keeper labels a local PV while it is being created.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- webhook.yaml
- certificate-rbac.yaml
patches:
- target: {kind: Deployment, name: pv-label-keeper}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: pv-label-keeper}
    spec:
      template:
        spec:
          containers:
          - name: pv-label-keeper
            env:
            - {name: PVKIT_PORT, value: "9443"}
            - {name: PVKIT_SHUTDOWN_DELAY, value: 5s}
            ports:
            - {name: admission, containerPort: 9443}
