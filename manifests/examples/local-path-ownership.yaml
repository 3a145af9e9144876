# Makes fsGroup and runAsUser work on the claims of Rancher's local-path provisioner.
apiVersion: storage.kubesphere.io/v1alpha1
kind: Initializer
metadata:
  name: local-path-ownership
spec:
  enabled: true
  pvcMatchers:
  - name: local-path
    storageClass:
      fieldSelector: [{key: provisioner, operator: In, values: [rancher.io/local-path]}]
  pvcInitializers:
  - pvcMatcherName: local-path
    ownership: {}
