apiVersion: v1
kind: ServiceAccount
metadata:
  name: nfs-provisioner
  namespace: nfs-provisioner-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nfs-provisioner
rules:
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch]}
# To finish a resize.
- {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# To tell which pods a move concerns. They are not read until there is a move.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
- {apiGroups: [pvkit.dev], resources: [nfsexportpolicies, nfsexportmoves], verbs: [list, watch]}
# Among many policies, to confirm only those that grant a new PVC its export.
- {apiGroups: [pvkit.dev], resources: [nfsexportpolicies], verbs: [get]}
- {apiGroups: [pvkit.dev], resources: [nfsexportpolicies/status, nfsexportmoves/status], verbs: [patch]}
- {apiGroups: [pvkit.dev], resources: [nfsvolumecopies], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nfs-provisioner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nfs-provisioner}
subjects:
- {kind: ServiceAccount, name: nfs-provisioner, namespace: nfs-provisioner-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nfs-provisioner
  namespace: nfs-provisioner-system
rules:
# RBAC cannot limit a create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [0ae81323.kubesphere.io], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nfs-provisioner
  namespace: nfs-provisioner-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nfs-provisioner}
subjects:
- {kind: ServiceAccount, name: nfs-provisioner, namespace: nfs-provisioner-system}
