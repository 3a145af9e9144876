apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../nfs-provisioner
- ../volume-init-webhook
- ../pv-label-keeper
