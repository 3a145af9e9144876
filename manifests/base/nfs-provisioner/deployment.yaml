apiVersion: apps/v1
kind: Deployment
metadata:
  name: nfs-provisioner
  namespace: nfs-provisioner-system
spec:
  minReadySeconds: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/part-of: pvkit}
    spec:
      serviceAccountName: nfs-provisioner
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        # The image names its user, and OpenShift chooses another.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: nfs-provisioner
        image: localhost/pvkit/nfs-provisioner:0.4.0
        imagePullPolicy: IfNotPresent
        env:
        - {name: PVKIT_METRICS_BIND_ADDRESS, value: ":8080"}
        - {name: PVKIT_LEADER_ELECT, value: "true"}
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
        # From docs/faults-and-speed.md. A CPU limit would only delay binds and pods.
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
