# Each base has a copy of these objects, under its own name and in its own namespace. kustomize leaves them out
# of its output until a component removes their local-config annotation. So one component serves any service,
# or all three.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- disruption-budget.yaml
- network-policy.yaml
- pod-monitor.yaml
- alerts.yaml
