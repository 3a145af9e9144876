# A copy of manifests/components/label-admission-certificate-from-cert-manager/certificate.yaml, made by `just generate`.
# A CA of its own, so that renewing the serving certificate does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pv-label-keeper-self-signed
  namespace: pv-label-keeper-system
  labels: {app.kubernetes.io/name: pv-label-keeper, app.kubernetes.io/part-of: pvkit}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pv-label-keeper-ca
  namespace: pv-label-keeper-system
  labels: {app.kubernetes.io/name: pv-label-keeper, app.kubernetes.io/part-of: pvkit}
spec:
  isCA: true
  commonName: pv-label-keeper-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  secretName: pv-label-keeper-ca
  issuerRef: {name: pv-label-keeper-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pv-label-keeper
  namespace: pv-label-keeper-system
  labels: {app.kubernetes.io/name: pv-label-keeper, app.kubernetes.io/part-of: pvkit}
spec:
  ca: {secretName: pv-label-keeper-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pv-label-keeper
  namespace: pv-label-keeper-system
  labels: {app.kubernetes.io/name: pv-label-keeper, app.kubernetes.io/part-of: pvkit}
spec:
  dnsNames:
  - pv-label-keeper.pv-label-keeper-system.svc
  secretName: pv-label-keeper-certificate
  issuerRef: {name: pv-label-keeper}
