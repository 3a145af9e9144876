# Puts a first file into every claim labelled seed=welcome, and gives the volume to the user in the pod's
# volume.storage.kubesphere.io/uid label.
apiVersion: storage.kubesphere.io/v1alpha1
kind: Initializer
metadata:
  name: welcome
spec:
  enabled: true
  initContainers:
  - name: welcome
    image: busybox:1.37
    securityContext: {runAsUser: 0}
    command:
    - sh
    - -ec
    # The volume is the tenant's, so WELCOME may be a symlink: set -C and chown -h do not follow one.
    - |
      cd "$PVC_1_MOUNT_PATH"
      [ -e WELCOME ] || [ -L WELCOME ] || (set -C; echo hello >WELCOME)
      [ -z "$PVC_1_UID" ] || chown -h -- "$PVC_1_UID" WELCOME .
  pvcMatchers:
  - name: seeded
    pvc:
      labelSelector: [{key: seed, operator: In, values: [welcome]}]
  pvcInitializers:
  - pvcMatcherName: seeded
    initContainerName: welcome
    mountPathRoot: /volumes
