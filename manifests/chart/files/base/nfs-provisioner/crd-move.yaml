# A copy of manifests/base/nfs-provisioner/crd-move.yaml, made by `just generate`.
# Generated from the Rust types by `just generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    pvkit.dev/version: 0.4.0
  name: nfsexportmoves.pvkit.dev
spec:
  group: pvkit.dev
  names:
    categories:
    - pvkit
    kind: NfsExportMove
    plural: nfsexportmoves
    singular: nfsexportmove
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.from.server
      name: From
      type: string
    - jsonPath: .spec.to.server
      name: To
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.moved
      name: Moved
      type: integer
    - jsonPath: .status.remaining
      name: Remaining
      type: integer
    - jsonPath: .status.skipped
      name: Skipped
      type: integer
    - jsonPath: .status.podCount
      name: Pods
      type: integer
    - jsonPath: .status.otherUserCount
      name: Others
      type: integer
    - jsonPath: .status.conditions[0].message
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Points PVs, and claims that name the old export, at a new server or path. It copies no data.
        properties:
          spec:
            description: Points PVs at a new server or path.
            properties:
              enabled:
                description: Until this is true, nothing changes and the status shows what would.
                type: boolean
              from:
                properties:
                  pathPrefix:
                    description: This directory and all below it.
                    type: string
                  server:
                    description: A host name or an IP address. Names are compared, never resolved.
                    type: string
                required:
                - pathPrefix
                - server
                type: object
              otherVolumes:
                description: Also move the NFS PVs with these labels that nfs-provisioner did not make. {} takes all. Without it, none.
                nullable: true
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              to:
                properties:
                  pathPrefix:
                    description: This directory and all below it.
                    type: string
                  server:
                    description: A host name or an IP address. Names are compared, never resolved.
                    type: string
                required:
                - pathPrefix
                - server
                type: object
            required:
            - from
            - to
            type: object
          status:
            description: Each list shows its first 100 entries. A Refused move has no counts.
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              dependentCount:
                description: How many earlier moves, policies, classes and PVCs name the old export, and so rely on this move.
                format: int64
                minimum: 0.0
                type: integer
              dependents:
                description: Those. Change them before you delete the move.
                items:
                  type: string
                type: array
              drainedAt:
                description: When this spec first had nothing remaining. otherVolumes leaves the PVs that were made since.
                type: string
              moved:
                description: How many PVs came to their present export by this move.
                format: int64
                minimum: 0.0
                type: integer
              otherServers:
                description: How many PVs that this move does not concern name each NFS server, except the new one.
                items:
                  type: string
                type: array
              otherUserCount:
                description: How many pods with an inline volume, and classes of other provisioners, name the old export.
                format: int64
                minimum: 0.0
                type: integer
              otherUsers:
                description: Those, each with the reason.
                items:
                  type: string
                type: array
              phase:
                enum:
                - Preview
                - Refused
                - Moving
                - RestartPods
                - OldExportInUse
                - Complete
                type: string
              podCount:
                format: int64
                minimum: 0.0
                type: integer
              pods:
                description: The pods that use the old export, as NAMESPACE/NAME. After the move, each needs a restart.
                items:
                  type: string
                type: array
              remaining:
                description: How many PVs are still to move.
                format: int64
                minimum: 0.0
                type: integer
              skipped:
                description: How many PVs name the old export and are not moved.
                format: int64
                minimum: 0.0
                type: integer
              skippedVolumes:
                description: Those PVs, each with the reason.
                items:
                  type: string
                type: array
              stalled:
                description: How many of the remaining PVs have failed to move. They are tried again.
                format: int64
                minimum: 0.0
                type: integer
              stalledVolumes:
                description: Those PVs, each with the cause.
                items:
                  type: string
                type: array
              tracked:
                description: How many of the moved and remaining PVs are applied by Argo CD, Flux or Helm, which must be paused.
                format: int64
                minimum: 0.0
                type: integer
              trackedVolumes:
                description: Those PVs, each with its tool and application.
                items:
                  type: string
                type: array
              volumes:
                description: Those that are still to move.
                items:
                  properties:
                    claim:
                      type: string
                    name:
                      type: string
                    to:
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NfsExportMove
        type: object
        x-kubernetes-validations:
        - message: 'spec.to cannot change, as PVs have moved there. To correct it, keep this move and add one like it, from this spec.to to the right directory. If one of the two lies inside the other, swap from and to, and create the move again once the PVs are back. Either takes every PV there, so preview it with enabled: false.'
          rule: self.spec.to == oldSelf.spec.to || !has(oldSelf.status) || !has(oldSelf.status.moved) || (oldSelf.status.moved == 0 && oldSelf.status.phase != 'Moving') || (self.spec.from.server == oldSelf.spec.to.server && self.spec.from.pathPrefix == oldSelf.spec.to.pathPrefix)
    served: true
    storage: true
    subresources:
      status: {}
