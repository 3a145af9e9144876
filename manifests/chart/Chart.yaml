apiVersion: v2
name: pvkit
description: Three small services for Kubernetes clusters with NFS or local disks
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.29.0-0"
