# Each namespace labelled tier=team may claim its own folder on the NAS, and nothing else.
apiVersion: pvkit.dev/v1alpha1
kind: NfsExportPolicy
metadata:
  name: teams
spec:
  namespaceSelector:
    matchLabels: {tier: team}
  exports:
  - server: nas.example.com
    pathPrefix: /exports/{namespace}
  addMountOptions: [nosuid, nodev]
