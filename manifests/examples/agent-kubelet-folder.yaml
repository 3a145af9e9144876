# A kustomize patch for the DaemonSet volume-init-agent, so that it also serves NFS and CSI volumes. kubelet's pods
# folder holds every pod's Secrets too. Any other folder is added in the same way.
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: kubelet
    hostPath: {path: /var/lib/kubelet/pods, type: Directory}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: kubelet, mountPath: /host/var/lib/kubelet/pods, mountPropagation: HostToContainer}
