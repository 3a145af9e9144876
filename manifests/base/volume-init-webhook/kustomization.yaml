apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: volume-init-webhook-system
resources:
- crd.yaml
- webhook.yaml
- certificate-rbac.yaml
- rbac.yaml
- deployment.yaml
- daemon-set.yaml
- ../optional
configurations:
- fixer-image.yaml
labels:
- pairs: {app.kubernetes.io/name: volume-init-webhook}
  includeSelectors: true
  fields:
  - {kind: PodMonitor, path: spec/selector/matchLabels, create: true}
- pairs: {app.kubernetes.io/part-of: pvkit}
patches:
- target: {name: optional}
  patch: '[{"op": "replace", "path": "/metadata/name", "value": "volume-init-webhook"}]'
# The agent's pods keep a name of their own, which `labels` has overwritten.
replacements:
- source: {kind: DaemonSet, fieldPath: metadata.name}
  targets:
  - select: {kind: DaemonSet}
    fieldPaths: ['spec.selector.matchLabels.[app.kubernetes.io/name]', 'spec.template.metadata.labels.[app.kubernetes.io/name]']
