# A copy of manifests/base/volume-init-webhook/certificate-rbac.yaml, made by `just generate`.
# For the certificate that the service keeps itself. Certificate files need none of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: volume-init-webhook-certificate
  namespace: volume-init-webhook-system
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [volume-init-webhook-tls]
  verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: volume-init-webhook-certificate
  namespace: volume-init-webhook-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: volume-init-webhook-certificate}
subjects:
- {kind: ServiceAccount, name: volume-init-webhook, namespace: volume-init-webhook-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volume-init-webhook-certificate
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [volume-init-webhook]
  verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: volume-init-webhook-certificate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: volume-init-webhook-certificate}
subjects:
- {kind: ServiceAccount, name: volume-init-webhook, namespace: volume-init-webhook-system}
