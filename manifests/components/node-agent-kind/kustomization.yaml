# The node agent reaches the local-path volumes of kind.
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
            - {name: var-local-path, mountPath: /host/var/local-path-provisioner}
          volumes:
          - name: var-local-path
            hostPath: {path: /var/local-path-provisioner, type: DirectoryOrCreate}
