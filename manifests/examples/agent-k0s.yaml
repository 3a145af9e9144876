# A kustomize patch for the DaemonSet volume-init-agent, where kubelet's directory is not /var/lib/kubelet.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: volume-init-agent, namespace: volume-init-webhook-system}
spec:
  template:
    spec:
      containers:
      - name: volume-init-agent
        env:
        - {name: PVKIT_KUBELET_ROOT, value: /var/lib/k0s/kubelet}
        volumeMounts:
        - {name: k0s, mountPath: /host/var/lib/k0s/kubelet/pods, mountPropagation: HostToContainer}
      volumes:
      - name: k0s
        hostPath: {path: /var/lib/k0s/kubelet/pods, type: Directory}
