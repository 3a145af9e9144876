# A copy of manifests/base/optional/network-policy.yaml, made by `just generate`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: optional
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: pvkit}
  policyTypes: [Ingress, Egress]
  # No selector can name the API server or a kubelet, so those rules go by port.
  ingress:
  - ports: [{port: 9443}, {port: 8081}]
  - ports: [{port: 8080}]
    from:
    - namespaceSelector:
        matchLabels: {pvkit.dev/scrape-metrics: "true"}
  egress:
  - ports: [{port: 443}, {port: 6443}, {port: 8443}]
