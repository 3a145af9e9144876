apiVersion: v1
kind: Namespace
metadata:
  name: nfs-provisioner-system
