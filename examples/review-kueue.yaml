# Lists Kueue's Workloads each day, and reviews them each month. See docs/deciding.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: queuetune-review
  namespace: queuetune
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queuetune-review
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      [workloads, clusterqueues, cohorts, localqueues, resourceflavors, workloadpriorityclasses]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queuetune-review
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuetune-review}
subjects:
  - {kind: ServiceAccount, name: queuetune-review, namespace: queuetune}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: queuetune-review
  namespace: queuetune
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: queuetune-review
  namespace: queuetune
spec:
  # Daily, since Kubernetes forgets the Workloads that are deleted.
  schedule: "0 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 7200
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: queuetune-review
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            # Otherwise each run would open the database to the group.
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            - name: list
              # Any image with kubectl, sh, gzip and find.
              image: registry.example.org/kubectl:latest
              workingDir: /data
              command:
                - sh
                - -ec
                - |
                  mkdir -p days
                  kubectl get workloads.kueue.x-k8s.io --all-namespaces -o json > listing.json
                  gzip -c listing.json > listing.gz
                  mv listing.gz "days/$$(date +%FT%H%M%S).json.gz"
                  find days -name '*.json.gz' -mtime +90 -delete
                  kubectl get clusterqueues,localqueues,cohorts,resourceflavors,workloadpriorityclasses,priorityclasses,nodes -A -o json > kueue.json
                  kubectl -n kueue-system get configmap kueue-manager-config -o json >> kueue.json
              securityContext: &locked
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                readOnlyRootFilesystem: true
              volumeMounts: &mounts
                - {name: data, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
          containers:
            - name: review
              image: registry.example.org/queuetune:latest
              workingDir: /data
              command:
                - sh
                - -ec
                - |
                  page="review-$$(date +%Y-%m).html"
                  if [ -e "$page" ]; then exit; fi
                  queuetune site read kueue kueue.json --out site.yaml
                  cat days/*.json.gz > history.json.gz
                  queuetune review history.json.gz --site site.yaml --too-wide drop --name kueue --workers 2 --out "$page"
              resources:
                requests: {cpu: 2, memory: 4Gi}
              securityContext: *locked
              volumeMounts: *mounts
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: queuetune-review}
            - {name: tmp, emptyDir: {}}
