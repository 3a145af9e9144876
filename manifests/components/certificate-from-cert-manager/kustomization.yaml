# volume-init-webhook gets its certificate from cert-manager, and loses the rights to keep its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificate.yaml
- guard.yaml
replacements:
- source: {kind: Service, name: volume-init-webhook, fieldPath: metadata.namespace}
  targets:
  - select: {kind: Certificate, name: volume-init-webhook}
    fieldPaths: [spec.dnsNames.0]
    options: {delimiter: ., index: 1}
  - select: {kind: MutatingWebhookConfiguration, name: volume-init-webhook}
    fieldPaths: ['metadata.annotations.[cert-manager.io/inject-ca-from]']
    options: {delimiter: /, index: 0}
  - select: {group: cert-manager.io, namespace: volume-init-webhook-system}
    fieldPaths: [metadata.namespace]
patches:
- target: {name: volume-init-webhook-certificate, group: rbac.authorization.k8s.io}
  patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
- target: {kind: MutatingWebhookConfiguration, name: volume-init-webhook}
  patch: |
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata:
      name: volume-init-webhook
      annotations:
        cert-manager.io/inject-ca-from: volume-init-webhook-system/volume-init-webhook
- target: {kind: Deployment, name: volume-init-webhook}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: volume-init-webhook}
    spec:
      template:
        spec:
          containers:
          - name: volume-init-webhook
            env:
            - {name: PVKIT_TLS_CERT_FILE, value: /certificate/tls.crt}
            - {name: PVKIT_TLS_PRIVATE_KEY_FILE, value: /certificate/tls.key}
            volumeMounts:
            - {name: certificate, mountPath: /certificate, readOnly: true}
          volumes:
          - name: certificate
            secret: {secretName: volume-init-webhook-certificate}
