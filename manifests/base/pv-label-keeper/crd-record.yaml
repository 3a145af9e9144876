# Generated from the Rust types by `just generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    pvkit.dev/version: 0.4.0
  name: volumelabelrecords.pvkit.dev
spec:
  group: pvkit.dev
  names:
    categories:
    - pvkit
    kind: VolumeLabelRecord
    plural: volumelabelrecords
    singular: volumelabelrecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.path
      name: Path
      type: string
    - jsonPath: .spec.labels
      name: Labels
      type: string
    - jsonPath: .spec.reservedFor
      name: Reserved
      type: string
    - jsonPath: .status.volume
      name: Volume
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.since
      name: Since
      type: date
    - jsonPath: .status.problem
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The labels that are kept for one local disk.
        properties:
          spec:
            properties:
              keepLabels:
                description: false opts the disk out.
                nullable: true
                type: boolean
              labels:
                additionalProperties:
                  type: string
                type: object
              node:
                description: The kubernetes.io/hostname value in the PV's node affinity. For a shared disk, a comma list of them.
                pattern: ^[^/\s]+$
                type: string
              path:
                description: The PV's spec.local.path.
                minLength: 1
                type: string
              removedLabels:
                description: Labels from a rule or from the provisioner that a person removed. They stay off this disk.
                items:
                  type: string
                type: array
              reservedFor:
                description: The claim that the disk is reserved for, as NAMESPACE/CLAIM.
                nullable: true
                type: string
            required:
            - node
            - path
            type: object
          status:
            description: 'Not a subresource: `seen` must change in the same write as the labels, and a backup must bring it back.'
            nullable: true
            properties:
              problem:
                nullable: true
                type: string
              seen:
                description: The PV as it was when its labels were last recorded. It tells a change of the PV from an edit of the record.
                nullable: true
                properties:
                  created:
                    format: int64
                    type: integer
                  labels:
                    description: JSON.
                    type: string
                  uid:
                    type: string
                  unsorted:
                    description: The keys that release 0.1.0 recorded, which may be a provisioner's. If this is missing, all of them.
                    items:
                      type: string
                    nullable: true
                    type: array
                  version:
                    format: int64
                    minimum: 0.0
                    type: integer
                type: object
              since:
                description: When the state last changed.
                type: string
              state:
                description: Present, Absent or Duplicate.
                type: string
              volume:
                description: The disk's PV, while it has one.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: VolumeLabelRecord
        type: object
    served: true
    storage: true
    subresources: {}
