# A copy of manifests/components/node-agent/rbac.yaml, made by `just generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: volume-init-agent
  namespace: volume-init-webhook-system
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volume-init-agent
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, namespaces], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list]}
- {apiGroups: [tenant.kubesphere.io], resources: [workspaces], verbs: [get]}
- {apiGroups: [storage.kubesphere.io], resources: [initializers], verbs: [list]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [volume-init-webhook]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: volume-init-agent
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: volume-init-agent}
subjects:
- {kind: ServiceAccount, name: volume-init-agent, namespace: volume-init-webhook-system}
