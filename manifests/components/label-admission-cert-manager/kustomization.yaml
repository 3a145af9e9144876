# label-admission-certificate-from-cert-manager, for an overlay that also sets `namespace:`. Only vars are filled in late
# enough to follow that, so this one prints kustomize's deprecation warning.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../label-admission-certificate-from-cert-manager
vars:
- name: PV_LABEL_KEEPER_NAMESPACE
  objref: {apiVersion: v1, kind: Service, name: pv-label-keeper}
  fieldref: {fieldpath: metadata.namespace}
configurations:
- references.yaml
patches:
- target: {labelSelector: pvkit.dev/guard=pv-label-keeper}
  patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
- target: {kind: Certificate, name: pv-label-keeper}
  patch: |
    - {op: replace, path: /spec/dnsNames/0, value: pv-label-keeper.$(PV_LABEL_KEEPER_NAMESPACE).svc}
- target: {kind: MutatingWebhookConfiguration, name: pv-label-keeper}
  patch: |
    - {op: replace, path: /metadata/annotations/cert-manager.io~1inject-ca-from, value: $(PV_LABEL_KEEPER_NAMESPACE)/pv-label-keeper}
