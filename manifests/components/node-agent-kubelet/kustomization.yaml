# The node agent reaches whatever kubelet mounts: NFS, CSI and local PVs. That directory holds every pod's Secrets too.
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
            - {name: kubelet, mountPath: /host/var/lib/kubelet/pods, mountPropagation: HostToContainer}
          volumes:
          - name: kubelet
            hostPath: {path: /var/lib/kubelet/pods, type: DirectoryOrCreate}
