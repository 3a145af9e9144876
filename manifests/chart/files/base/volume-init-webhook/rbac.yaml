# A copy of manifests/base/volume-init-webhook/rbac.yaml, made by `just generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: volume-init-webhook
  namespace: volume-init-webhook-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volume-init-webhook
rules:
- {apiGroups: [""], resources: [persistentvolumeclaims, namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods, limitranges], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
- {apiGroups: [tenant.kubesphere.io], resources: [workspaces], verbs: [get, list, watch]}
- {apiGroups: [storage.kubesphere.io], resources: [initializers], verbs: [list, watch]}
- {apiGroups: [storage.kubesphere.io], resources: [initializers/status], verbs: [patch]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [volume-init-webhook]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: volume-init-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: volume-init-webhook}
subjects:
- {kind: ServiceAccount, name: volume-init-webhook, namespace: volume-init-webhook-system}
