# A copy of manifests/base/pv-label-keeper/crd-rule.yaml, made by `just generate`.
# Generated from the Rust types by `just generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    pvkit.dev/version: 0.4.0
  name: volumelabelrules.pvkit.dev
spec:
  group: pvkit.dev
  names:
    categories:
    - pvkit
    kind: VolumeLabelRule
    plural: volumelabelrules
    singular: volumelabelrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matchedVolumes
      name: Matched
      type: integer
    - jsonPath: .status.conditions[0].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].message
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Labels the local PVs that match all its selectors. Where rules disagree, the first by name wins.
        properties:
          spec:
            properties:
              copyNodeLabels:
                additionalProperties:
                  type: string
                description: From a label of the node to the PV label that gets its value.
                type: object
              labels:
                additionalProperties:
                  type: string
                type: object
              nodeSelector:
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
              pathGlob:
                description: For spec.local.path. * and ? stay within one directory, and ** crosses directories.
                nullable: true
                type: string
              storageClassNames:
                items:
                  type: string
                type: array
            type: object
          status:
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
              matchedVolumes:
                format: int64
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: VolumeLabelRule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
