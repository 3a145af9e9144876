# A claim of this class, in a namespace labelled tier=team, gets its namespace's folder. It needs no annotations.
# Only one ReadWriteOnce claim gets it. For several, use ReadWriteMany, or add /{claim} to the path.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: team-share
provisioner: pvkit.dev/nfs-provisioner
parameters:
  server: nas.example.com
  path: /exports/{namespace}
  namespaceSelector: tier=team
mountOptions: [nfsvers=4.1, nosuid, nodev]
reclaimPolicy: Retain
allowVolumeExpansion: true
