# Binds only to a disk that was labelled with: kubectl label pv NAME node=node01
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pinned
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  selector:
    matchLabels: {node: node01}
  resources:
    requests: {storage: 1Gi}
