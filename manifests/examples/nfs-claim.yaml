apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  annotations:
    storage.kubesphere.io/nfs-static-provision: "true"
    storage.kubesphere.io/nfs-server: nas.example.com
    storage.kubesphere.io/nfs-path: /exports/{namespace}/{claim}
    storage.kubesphere.io/reclaim-policy: Retain
    storage.kubesphere.io/mount-options: nfsvers=4.1,hard
spec:
  storageClassName: nfs-static
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
