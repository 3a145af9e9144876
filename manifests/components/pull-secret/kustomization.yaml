# Pulls our images with a Secret, and has volume-init-webhook add the same name to the pods that get its image.
# Name the Secret in your overlay:
#
#   configMapGenerator: [{name: pvkit-pull-secret, literals: [name=NAME]}]
#
# kubectl before 1.31 runs that generator too late. With it, list such a ConfigMap under `resources`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
# The ConfigMap only carries the name, and is never applied.
- target: {kind: ConfigMap, name: pvkit-pull-secret}
  patch: '{kind: ConfigMap, metadata: {name: any, annotations: {config.kubernetes.io/local-config: "true"}}}'
- target: {kind: Deployment|DaemonSet, labelSelector: app.kubernetes.io/part-of=pvkit}
  patch: '[{"op": "add", "path": "/spec/template/spec/imagePullSecrets", "value": [{"name": "NAME"}]}]'
# no-fixer-pull-secret may come before or after. The two tell each other by the annotation pvkit.dev/fixer-pull-secret.
- target: {kind: Deployment, name: volume-init-webhook, annotationSelector: pvkit.dev/fixer-pull-secret!=false}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: PVKIT_FIXER_PULL_SECRET, value: NAME}
- target: {kind: ClusterRole, name: volume-init-webhook, annotationSelector: pvkit.dev/fixer-pull-secret!=false}
  patch: |
    - op: add
      path: /rules/0
      value: {apiGroups: [""], resources: [secrets], resourceNames: [NAME], verbs: [list, watch]}
- target: {kind: ClusterRole, name: volume-init-webhook, annotationSelector: pvkit.dev/fixer-pull-secret!=false}
  patch: '{kind: ClusterRole, metadata: {name: any, annotations: {pvkit.dev/fixer-pull-secret: "true"}}}'
replacements:
- source: {kind: ConfigMap, name: pvkit-pull-secret, fieldPath: data.name}
  targets:
  - select: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=pvkit}
    fieldPaths: [spec.template.spec.imagePullSecrets.0.name]
  - select: {kind: DaemonSet, labelSelector: app.kubernetes.io/part-of=pvkit}
    fieldPaths: [spec.template.spec.imagePullSecrets.0.name]
  - select: {kind: Deployment, name: volume-init-webhook, annotationSelector: pvkit.dev/fixer-pull-secret!=false}
    fieldPaths: ['spec.template.spec.containers.0.env.[name=PVKIT_FIXER_PULL_SECRET].value']
  - select: {kind: ClusterRole, name: volume-init-webhook, annotationSelector: pvkit.dev/fixer-pull-secret!=false}
    fieldPaths: [rules.0.resourceNames.0]
