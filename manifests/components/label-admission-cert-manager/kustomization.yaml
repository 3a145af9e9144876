# pv-label-keeper gets its certificate from cert-manager, and loses the rights to keep its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificate.yaml
# Unlike replacements, vars are filled in last, and so follow a namespace that the user's overlay sets.
vars:
- name: PV_LABEL_KEEPER_NAMESPACE
  objref: {apiVersion: v1, kind: Service, name: pv-label-keeper}
  fieldref: {fieldpath: metadata.namespace}
configurations:
- references.yaml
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
        cert-manager.io/inject-ca-from: $(PV_LABEL_KEEPER_NAMESPACE)/pv-label-keeper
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
