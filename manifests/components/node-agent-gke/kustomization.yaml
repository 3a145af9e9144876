# The node agent reaches GKE's volumes, which kubelet mounts. It removes /opt/local-path-provisioner, which is read-only there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../node-agent-kubelet
patches:
- target: {kind: DaemonSet, name: volume-init-agent}
  patch: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: volume-init-agent}
    spec:
      template:
        spec:
          containers:
          - name: volume-init-agent
            volumeMounts:
            - {mountPath: /host/opt/local-path-provisioner, $patch: delete}
          volumes:
          - {name: local-path, $patch: delete}
