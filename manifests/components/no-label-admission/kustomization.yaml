# pv-label-keeper without its webhook, for a control plane that cannot reach pods. It then labels and reserves a PV a
# few milliseconds after its creation, and in that moment a waiting PVC can take a reserved disk.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Service|MutatingWebhookConfiguration, name: pv-label-keeper}
  patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
- target: {name: pv-label-keeper-certificate, group: rbac.authorization.k8s.io}
  patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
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
            - {name: PVKIT_PORT, $patch: delete}
            - {name: PVKIT_SHUTDOWN_DELAY, $patch: delete}
            ports:
            - {containerPort: 9443, $patch: delete}
