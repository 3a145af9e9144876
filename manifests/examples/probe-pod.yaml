# kubectl create --dry-run=server -f probe-pod.yaml
# prints a warning from volume-init-webhook if the API server reaches it. Nothing is created, and no rule is needed.
apiVersion: v1
kind: Pod
metadata:
  name: pvkit-probe
  annotations: {pvkit.dev/volume-init: probe}
spec:
  containers:
  - name: probe
    image: none
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
  volumes:
  - name: probe
    persistentVolumeClaim: {claimName: none}
