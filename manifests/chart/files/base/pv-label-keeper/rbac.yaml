# A copy of manifests/base/pv-label-keeper/rbac.yaml, made by `just generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pv-label-keeper
  namespace: pv-label-keeper-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pv-label-keeper
rules:
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [pvkit.dev], resources: [volumelabelrecords], verbs: [list, watch, create, patch]}
- {apiGroups: [pvkit.dev], resources: [volumelabelrules], verbs: [list, watch]}
- {apiGroups: [pvkit.dev], resources: [volumelabelrules/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pv-label-keeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pv-label-keeper}
subjects:
- {kind: ServiceAccount, name: pv-label-keeper, namespace: pv-label-keeper-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pv-label-keeper
  namespace: pv-label-keeper-system
rules:
# RBAC cannot limit a create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pv-label-keeper], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pv-label-keeper
  namespace: pv-label-keeper-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pv-label-keeper}
subjects:
- {kind: ServiceAccount, name: pv-label-keeper, namespace: pv-label-keeper-system}
