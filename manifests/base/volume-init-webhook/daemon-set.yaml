# kustomize leaves this out of its output until the component node-agent removes its local-config annotation. It is here
# so that other components can patch it, wherever they are listed.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: volume-init-agent
  namespace: volume-init-webhook-system
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: volume-init-agent, app.kubernetes.io/part-of: pvkit}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: volume-init-agent, app.kubernetes.io/part-of: pvkit}
    spec:
      serviceAccountName: volume-init-agent
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      # Pods wait for it wherever they run.
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        # SELinux would keep it from the files of other pods. A node without SELinux ignores this.
        seLinuxOptions: {type: spc_t}
      containers:
      - name: volume-init-agent
        image: localhost/pvkit/volume-init-webhook:0.4.0
        imagePullPolicy: IfNotPresent
        args: [agent, --node-name=$(NODE_NAME)]
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        - {name: PVKIT_METRICS_BIND_ADDRESS, value: ":8080"}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          requests: {cpu: 10m, memory: 16Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID]}
        # These are all that it can reach. The node's directory /X goes to /host/X. These two hold no mounts, and
        # with mountPropagation the pod would not start on a node whose mounts are private, as on Docker Desktop.
        volumeMounts:
        - {name: local-path, mountPath: /host/opt/local-path-provisioner}
        - {name: k3s, mountPath: /host/var/lib/rancher/k3s/storage}
      volumes:
      - name: local-path
        hostPath: {path: /opt/local-path-provisioner, type: DirectoryOrCreate}
      - name: k3s
        hostPath: {path: /var/lib/rancher/k3s/storage, type: DirectoryOrCreate}
