varReference:
- {kind: Certificate, path: spec/dnsNames}
