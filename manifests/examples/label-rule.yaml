apiVersion: pvkit.dev/v1alpha1
kind: VolumeLabelRule
metadata:
  name: fast-disks
spec:
  nodeSelector:
    matchLabels: {pool: db}
  storageClassNames: [local]
  pathGlob: /mnt/disks/nvme*
  labels: {media: nvme}
  copyNodeLabels: {kubernetes.io/hostname: node}
