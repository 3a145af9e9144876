# certificate-from-cert-manager, for an overlay that also sets `namespace:`. Only vars are filled in late
# enough to follow that, so this one prints kustomize's deprecation warning.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../certificate-from-cert-manager
vars:
- name: VOLUME_INIT_WEBHOOK_NAMESPACE
  objref: {apiVersion: v1, kind: Service, name: volume-init-webhook}
  fieldref: {fieldpath: metadata.namespace}
configurations:
- references.yaml
patches:
- target: {labelSelector: pvkit.dev/guard=volume-init-webhook}
  patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
- target: {kind: Certificate, name: volume-init-webhook}
  patch: |
    - {op: replace, path: /spec/dnsNames/0, value: volume-init-webhook.$(VOLUME_INIT_WEBHOOK_NAMESPACE).svc}
- target: {kind: MutatingWebhookConfiguration, name: volume-init-webhook}
  patch: |
    - {op: replace, path: /metadata/annotations/cert-manager.io~1inject-ca-from, value: $(VOLUME_INIT_WEBHOOK_NAMESPACE)/volume-init-webhook}
