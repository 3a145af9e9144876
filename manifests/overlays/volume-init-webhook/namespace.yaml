apiVersion: v1
kind: Namespace
metadata:
  name: volume-init-webhook-system
