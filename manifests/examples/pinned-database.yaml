# Its one claim is data-postgres-0, and binds only to a disk that is labelled use=postgres.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      containers:
      - name: postgres
        image: docker.io/library/postgres:17
        env:
        - {name: PGDATA, value: /data/postgres}
        - name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef: {name: postgres, key: password}
        volumeMounts:
        - {name: data, mountPath: /data}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      storageClassName: local
      accessModes: [ReadWriteOnce]
      selector:
        matchLabels: {use: postgres}
      resources:
        requests: {storage: 1Gi}
