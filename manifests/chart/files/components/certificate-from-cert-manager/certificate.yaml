# A copy of manifests/components/certificate-from-cert-manager/certificate.yaml, made by `just generate`.
# A CA of its own, so that renewing the serving certificate does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: volume-init-webhook-self-signed
  namespace: volume-init-webhook-system
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: volume-init-webhook-ca
  namespace: volume-init-webhook-system
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
spec:
  isCA: true
  commonName: volume-init-webhook-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  secretName: volume-init-webhook-ca
  issuerRef: {name: volume-init-webhook-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: volume-init-webhook
  namespace: volume-init-webhook-system
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
spec:
  ca: {secretName: volume-init-webhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: volume-init-webhook
  namespace: volume-init-webhook-system
  labels: {app.kubernetes.io/name: volume-init-webhook, app.kubernetes.io/part-of: pvkit}
spec:
  dnsNames:
  - volume-init-webhook.volume-init-webhook-system.svc
  secretName: volume-init-webhook-certificate
  issuerRef: {name: volume-init-webhook}
