# Two replicas on different nodes, and the budget in base/optional.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: PodDisruptionBudget, labelSelector: app.kubernetes.io/part-of=pvkit}
  patch: '[{"op": "remove", "path": "/metadata/annotations/config.kubernetes.io~1local-config"}]'
- target: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=pvkit}
  patch: |
    - {op: add, path: /spec/replicas, value: 2}
    - op: add
      path: /spec/template/spec/topologySpreadConstraints
      value:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/part-of: pvkit}
        matchLabelKeys: [app.kubernetes.io/name, pod-template-hash]
