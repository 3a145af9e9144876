# volume-init-webhook gets its certificate from cert-manager, and loses the rights to keep its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificate.yaml
# Unlike replacements, vars are filled in last, and so follow a namespace that the user's overlay sets.
vars:
- name: VOLUME_INIT_WEBHOOK_NAMESPACE
  objref: {apiVersion: v1, kind: Service, name: volume-init-webhook}
  fieldref: {fieldpath: metadata.namespace}
configurations:
- references.yaml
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
        cert-manager.io/inject-ca-from: $(VOLUME_INIT_WEBHOOK_NAMESPACE)/volume-init-webhook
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
