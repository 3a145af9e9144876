# Turns on the NetworkPolicy in base/optional.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: NetworkPolicy, labelSelector: app.kubernetes.io/part-of=pvkit}
  patch: '[{"op": "remove", "path": "/metadata/annotations/config.kubernetes.io~1local-config"}]'
