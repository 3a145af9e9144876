# A copy of manifests/base/nfs-provisioner/crd-copy.yaml, made by `just generate`.
# Generated from the Rust types by `just generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    pvkit.dev/version: 0.4.0
  name: nfsvolumecopies.pvkit.dev
spec:
  group: pvkit.dev
  names:
    categories:
    - pvkit
    kind: NfsVolumeCopy
    plural: nfsvolumecopies
    singular: nfsvolumecopy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.move
      name: Move
      type: string
    - jsonPath: .spec.claim
      name: Claim
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Holds a PV while a move creates it again. Only nfs-provisioner writes and deletes these.
        properties:
          spec:
            description: Has the name of its PV.
            properties:
              claim:
                description: NAMESPACE/NAME of the claim that the PV is reserved for, if any.
                type: string
              move:
                description: The name of the move.
                type: string
              path:
                type: string
              server:
                type: string
              uid:
                description: The UID of the PV that was copied.
                type: string
              version:
                description: Its resourceVersion. No other version is deleted.
                format: int64
                minimum: 0.0
                type: integer
              volume:
                description: The PV to create, as JSON.
                type: string
            required:
            - claim
            - move
            - path
            - server
            - uid
            - version
            - volume
            type: object
        required:
        - spec
        title: NfsVolumeCopy
        type: object
    served: true
    storage: true
