# Mirrors Kueue's queue to a queuetune server. docs/finish-times.md makes the Secret.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: queuetune-watch
  namespace: queuetune
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queuetune-watch
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloadpriorityclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queuetune-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuetune-watch}
subjects:
  - {kind: ServiceAccount, name: queuetune-watch, namespace: queuetune}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queuetune-watch
  namespace: queuetune
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: queuetune-watch}
  template:
    metadata:
      labels: {app: queuetune-watch}
    spec:
      serviceAccountName: queuetune-watch
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: registry.example.org/queuetune:latest
          args: [watch, kueue, --cluster, main, --server, "http://queuetune"]
          env:
            - name: QUEUETUNE_TOKEN
              valueFrom:
                secretKeyRef: {name: queuetune-watch, key: QUEUETUNE_TOKEN}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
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
