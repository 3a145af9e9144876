# A value that is set to null removes its entry, such as resources.limits.memory.

# Where `just push` put the images.
imageRegistry: localhost/pvkit
# As in a pod: [{name: SECRET}]. See also volume-init-webhook.fixerPullSecret.
imagePullSecrets: []

nfs-provisioner:
  enabled: false
  # false is --policy=auto: until the first NfsExportPolicy exists, any tenant may claim any export.
  policyRequired: true
  # The other two services have the following values too.
  image:
    # The default is imageRegistry, a slash and the service's name.
    repository: ""
    # The default is the chart's version. Put quotes around one such as "1.0" or "007", of which YAML would drop zeros.
    tag: ""
    digest: ""
  # Two or more are spread over nodes, and get a disruption budget.
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # For every object, and for the pods.
  extraLabels: {}
  # Any flag of docs/settings.md.
  extraArgs: []
  networkPolicy: false
  # A PodMonitor and the alerts. Needs the Prometheus operator.
  prometheus: false

volume-init-webhook:
  enabled: false
  certManager: false
  # While the webhook is down, pods with claims are refused.
  failClosed: false
  # For a control plane that cannot reach pods. The namespace must be privileged.
  hostNetwork: false
  # Pods that get our init container also get imagePullSecrets, and get no container in a namespace that lacks those
  # Secrets. Switch it off where nodes or ServiceAccounts have their own credentials for the image.
  fixerPullSecret: true
  # For pods that may have no root container. It needs Kubernetes 1.30, and the namespace must be privileged.
  nodeAgent:
    enabled: false
    # fallback or always.
    use: fallback
    # Any of k3s, kind, talos, gke and kubelet (for NFS, CSI and local PVs). Each adds directories. talos and gke also
    # remove /opt/local-path-provisioner. openshift adds the SCC, for `helm template`: an install finds that out itself.
    presets: []
    # The node's directories that it reaches, by any name.
    folders:
      local-path: /opt/local-path-provisioner
      k3s: /var/lib/rancher/k3s/storage
    # None or HostToContainer, by a directory's name. The default is HostToContainer, except for those of local-path.
    mountPropagation: {}
    resources:
      requests: {cpu: 10m, memory: 16Mi}
      limits: {memory: 128Mi}
    nodeSelector: {kubernetes.io/os: linux}
    tolerations: [{operator: Exists}]
    affinity: {}
    priorityClassName: system-node-critical
    extraArgs: []
  image: {repository: "", tag: "", digest: ""}
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraLabels: {}
  extraArgs: []
  networkPolicy: false
  prometheus: false

pv-label-keeper:
  enabled: false
  # PVs are created with their labels and reservations. The next two need it. Switch it off only where the control
  # plane cannot reach pods: without it, a waiting PVC can take a reserved disk.
  labelAdmission: true
  certManager: false
  failClosed: false
  image: {repository: "", tag: "", digest: ""}
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraLabels: {}
  extraArgs: []
  networkPolicy: false
  prometheus: false
