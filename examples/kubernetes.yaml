# Two servers and a worker on your own PostgreSQL. docs/service.md makes the Secret.
# Each new pod first compiles the simulator: wait with `kubectl rollout status deployment/queuetune`.
#
# An export's webhook calls port 8443 of the Service queuetune in the namespace queuetune. To serve
# it from these pods, install them there, add that port to the Service, mount router.json and a
# certificate for queuetune.queuetune.svc, and add --router, --webhook-cert and --webhook-key.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queuetune
spec:
  replicas: 2
  # A new version upgrades the tables, so the old one must be gone first.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: queuetune}
  template:
    metadata:
      labels: {app: queuetune}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Otherwise the first request that simulates would wait for the compiler.
        - name: compile
          image: registry.example.org/queuetune:latest
          command:
            - sh
            - -c
            - queuetune generate --jobs 20 | queuetune simulate - --gpus 64 --policy fcfs
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: server
          image: registry.example.org/queuetune:latest
          args: [serve, --host, 0.0.0.0, --no-run-studies]
          envFrom:
            - secretRef: {name: queuetune}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queuetune-worker
spec:
  # Each worker runs one study at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: queuetune-worker}
  template:
    metadata:
      labels: {app: queuetune-worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example.org/queuetune:latest
          # Left out, --workers is every core of the node, whatever the pod's share.
          args: [worker, --workers, "4"]
          env:
            - name: QUEUETUNE_DB
              valueFrom:
                secretKeyRef: {name: queuetune, key: QUEUETUNE_DB}
          resources:
            requests: {cpu: 4, memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: queuetune
spec:
  selector: {app: queuetune}
  ports:
    - {name: http, port: 80, targetPort: http}
