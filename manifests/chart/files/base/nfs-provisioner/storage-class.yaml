# A copy of manifests/base/nfs-provisioner/storage-class.yaml, made by `just generate`.
# Holds no unreserved PV, so no other PV can take one of its claims. Quotas can name it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: nfs-static
provisioner: pvkit.dev/nfs-provisioner
allowVolumeExpansion: true
volumeBindingMode: Immediate
