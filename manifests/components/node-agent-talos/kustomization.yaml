# The node agent reaches the user volumes of Talos, and the place of local-path volumes before there were any.
# It removes /opt/local-path-provisioner, which is read-only there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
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
            - {name: user-volumes, mountPath: /host/var/mnt, mountPropagation: HostToContainer}
            - {name: var-local-path, mountPath: /host/var/local-path-provisioner}
          volumes:
          - {name: local-path, $patch: delete}
          - name: user-volumes
            hostPath: {path: /var/mnt, type: DirectoryOrCreate}
          - name: var-local-path
            hostPath: {path: /var/local-path-provisioner, type: DirectoryOrCreate}
