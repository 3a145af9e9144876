# A replacement runs before the `namespace:` of the overlay that lists this component, and the certificate would be
# for the wrong name. These two are never applied. That setting makes them collide, so the build fails with their name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: volume-init-webhook.set-the-namespace-in-an-overlay-below-this-component
  namespace: one
  labels: {pvkit.dev/guard: volume-init-webhook}
  annotations: {config.kubernetes.io/local-config: "true"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: volume-init-webhook.set-the-namespace-in-an-overlay-below-this-component
  namespace: other
  labels: {pvkit.dev/guard: volume-init-webhook}
  annotations: {config.kubernetes.io/local-config: "true"}
