# The node agent reaches the local-path volumes of k3s and k3d.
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
            - {name: k3s, mountPath: /host/var/lib/rancher/k3s/storage}
          volumes:
          - name: k3s
            hostPath: {path: /var/lib/rancher/k3s/storage, type: DirectoryOrCreate}
