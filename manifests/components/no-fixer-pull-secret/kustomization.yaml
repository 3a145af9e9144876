# Only our own pods get the pull secret: for clusters whose nodes, or whose tenants' ServiceAccounts, have their own
# credentials for the image of volume-init-webhook.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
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
            - {name: PVKIT_FIXER_PULL_SECRET, $patch: delete}
- target: {kind: ClusterRole, name: volume-init-webhook, annotationSelector: pvkit.dev/fixer-pull-secret=true}
  patch: |
    - {op: test, path: /rules/0/resources/0, value: secrets}
    - {op: remove, path: /rules/0}
# For pull-secret, if that is listed later.
- target: {kind: Deployment|ClusterRole, name: volume-init-webhook}
  patch: '{kind: Any, metadata: {name: any, annotations: {pvkit.dev/fixer-pull-secret: "false"}}}'
