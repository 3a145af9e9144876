# A copy of manifests/base/optional/disruption-budget.yaml, made by `just generate`.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: optional
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/part-of: pvkit}
