apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nfs-provisioner-system
resources:
- crd.yaml
- crd-move.yaml
- crd-copy.yaml
- storage-class.yaml
- rbac.yaml
- deployment.yaml
- ../optional
labels:
- pairs: {app.kubernetes.io/name: nfs-provisioner}
  includeSelectors: true
  fields:
  - {kind: PodMonitor, path: spec/selector/matchLabels, create: true}
- pairs: {app.kubernetes.io/part-of: pvkit}
patches:
- target: {name: optional}
  patch: '[{"op": "replace", "path": "/metadata/name", "value": "nfs-provisioner"}]'
