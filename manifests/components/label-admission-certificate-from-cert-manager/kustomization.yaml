# pv-label-keeper gets its certificate from cert-manager, and loses the rights to keep its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificate.yaml
- guard.yaml
replacements:
- source: {kind: Service, name: pv-label-keeper, fieldPath: metadata.namespace}
  targets:
  - select: {kind: Certificate, name: pv-label-keeper}
    fieldPaths: [spec.dnsNames.0]
    options: {delimiter: ., index: 1}
  - select: {kind: MutatingWebhookConfiguration, name: pv-label-keeper}
    fieldPaths: ['metadata.annotations.[cert-manager.io/inject-ca-from]']
    options: {delimiter: /, index: 0}
  - select: {group: cert-manager.io, namespace: pv-label-keeper-system}
    fieldPaths: [metadata.namespace]
patches:
- target: {name: pv-label-keeper-certificate, group: rbac.authorization.k8s.io}
  patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
- target: {kind: MutatingWebhookConfiguration, name: pv-label-keeper}
  patch: |
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata:
      name: pv-label-keeper
      annotations:
        cert-manager.io/inject-ca-from: pv-label-keeper-system/pv-label-keeper
- target: {kind: Deployment, name: pv-label-keeper}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: pv-label-keeper}
    spec:
      template:
        spec:
          containers:
          - name: pv-label-keeper
            env:
            - {name: PVKIT_TLS_CERT_FILE, value: /certificate/tls.crt}
            - {name: PVKIT_TLS_PRIVATE_KEY_FILE, value: /certificate/tls.key}
            volumeMounts:
            - {name: certificate, mountPath: /certificate, readOnly: true}
          volumes:
          - name: certificate
            secret: {secretName: pv-label-keeper-certificate}
