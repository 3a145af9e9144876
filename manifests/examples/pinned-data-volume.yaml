# The claim of pinned-claim.yaml, as a KubeVirt DataVolume.
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata:
  name: pinned
spec:
  source:
    blank: {}
  pvc:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    selector:
      matchLabels: {node: node01}
    resources:
      requests: {storage: 1Gi}
