images:
- kind: Deployment
  path: spec/template/metadata/annotations/pvkit.dev\/fixer-image
