# Turns on the monitor and the alerts in base/optional. Needs the Prometheus operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: PodMonitor, labelSelector: app.kubernetes.io/part-of=pvkit}
  patch: '[{"op": "remove", "path": "/metadata/annotations/config.kubernetes.io~1local-config"}]'
- target: {kind: PrometheusRule, labelSelector: app.kubernetes.io/part-of=pvkit}
  patch: '[{"op": "remove", "path": "/metadata/annotations/config.kubernetes.io~1local-config"}]'
