apiVersion: v1
kind: Namespace
metadata:
  name: pv-label-keeper-system
