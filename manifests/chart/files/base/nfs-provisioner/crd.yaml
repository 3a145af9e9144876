# A copy of manifests/base/nfs-provisioner/crd.yaml, made by `just generate`.
# Generated from the Rust types by `just generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    pvkit.dev/version: 0.4.0
  name: nfsexportpolicies.pvkit.dev
spec:
  group: pvkit.dev
  names:
    categories:
    - pvkit
    kind: NfsExportPolicy
    plural: nfsexportpolicies
    singular: nfsexportpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.exports[*].server
      name: Servers
      type: string
    - jsonPath: .status.conditions[0].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].message
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets namespaces claim NFS exports. A claim that names its export needs a grant from one.
        properties:
          spec:
            description: Lets namespaces claim NFS exports.
            properties:
              addMountOptions:
                description: Added to every PV that this policy grants. A tenant cannot contradict or remove them.
                items:
                  type: string
                type: array
              exports:
                items:
                  properties:
                    path:
                      description: This directory alone or, with /* at its end, each directory directly in it. {namespace} is filled in.
                      nullable: true
                      type: string
                    pathPrefix:
                      description: 'In place of path: this directory and all below it, including where a tenant''s symlink leads.'
                      nullable: true
                      type: string
                    readOnly:
                      description: Grant only claims that ask for read-only.
                      type: boolean
                    server:
                      description: A host name, *.suffix, an IP address, a CIDR, or * for any server. Names are never resolved.
                      type: string
                  required:
                  - server
                  type: object
                type: array
              namespaceSelector:
                description: The namespaces that get the grant. Without it, all do.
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
            required:
            - exports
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
            type: object
        required:
        - spec
        title: NfsExportPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
