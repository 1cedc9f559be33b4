# One pipeline, with a volume for its state. docs/operating/containers.md explains it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailrace-orders
data:
  pipeline.yaml: |
    source:
      type: postgres
      hostname: shop-db
      username: tailrace
      password: ${SOURCE_PASSWORD}
      tables: shop.public.\.*
      slot.name: orders
    sink:
      type: postgres
      hostname: warehouse-db
      username: tailrace
      password: ${SINK_PASSWORD}
      database: warehouse
    pipeline:
      name: orders
---
apiVersion: v1
kind: Service
metadata:
  name: tailrace-orders
spec:
  clusterIP: None
  # The metrics matter most while the pipeline is not ready.
  publishNotReadyAddresses: true
  selector: {app: tailrace-orders}
  ports:
    - {name: http, port: 8490}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tailrace-orders
spec:
  serviceName: tailrace-orders
  replicas: 1
  # Otherwise a pod that a bad file keeps from being ready would block the update that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tailrace-orders}
  template:
    metadata:
      labels: {app: tailrace-orders}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the files of the state to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tailrace
          image: tailrace:0.2.0
          args: [run, /etc/tailrace/pipeline.yaml, --listen, "0.0.0.0:8490", --log-format, json]
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/tailrace}
            - {name: CREDENTIALS_DIRECTORY, value: /run/secrets/tailrace}
          ports:
            - {name: http, containerPort: 8490}
          # The endpoint opens once the file and its functions are loaded.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/tailrace, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/tailrace, readOnly: true}
            - {name: state, mountPath: /var/lib/tailrace}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: pipeline, configMap: {name: tailrace-orders}}
        - {name: secrets, secret: {secretName: tailrace-orders, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
