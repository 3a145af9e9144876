# A copy of manifests/base/optional/pod-monitor.yaml, made by `just generate`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: optional
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: pvkit}
  podMetricsEndpoints:
  - port: metrics
