KUEUE=${KUEUE_NAMESPACE:-kueue-system}
GPU="@GPU@" GPUS=@GPUS@ FLAVOR="@FLAVOR@"
read_config "$KUEUE" kueue-manager-config controller_manager_config.yaml "$scratch/config"
sed 's/#.*//' "$scratch/config" > "$scratch/live"
check_names clusterqueues.kueue.x-k8s.io,resourceflavors.kueue.x-k8s.io,cohorts.kueue.x-k8s.io \
  "$(kubectl create --dry-run=client -f queues.yaml -o name)"

defaults=$(each '{{if eq .metadata.name "default"}}{{.metadata.namespace}}|{{end}}' \
  localqueues.kueue.x-k8s.io --all-namespaces -l "$OTHERS")
for namespace in @NAMESPACES@; do
  if echo "$defaults" | grep -qx "$namespace"; then
    harm "The namespace $namespace has a LocalQueue named default. Its GPU jobs that name no queue would leave that queue's quota."
  fi
done

for kind in @KINDS@; do
  resource=${kind%=*} framework=${kind#*=}
  [ "$framework" = batch/job ] || [ -n "$(kubectl get crd "$resource" --ignore-not-found -o name)" ] || continue
  grep -qF "$framework" "$scratch/live" ||
    harm "Kueue's integrations do not list $framework, so those jobs would not be queued. Add it, or export with --kind for the others."
done
if grep -q '^managedJobsNamespaceSelector' "$scratch/live"; then
  echo "Note: jobs are queued only in namespaces that your managedJobsNamespaceSelector takes." >&2
fi

if [ -n "$FLAVOR" ]; then
  [ -n "$(kubectl get resourceflavors.kueue.x-k8s.io "$FLAVOR" --ignore-not-found -o name)" ] ||
    harm "There is no ResourceFlavor $FLAVOR, so no job would be admitted."
else
  flavors=$(each '{{if .spec}}{{if or .spec.tolerations .spec.nodeLabels .spec.topologyName}}The ResourceFlavor {{.metadata.name}} has tolerations, node labels or a topology, and ours has none. Jobs that rely on it would never be placed. Export with --flavour.|{{end}}{{end}}' \
    resourceflavors.kueue.x-k8s.io -l "$OTHERS")
  harm "$flavors"
fi

promised=$(each "{{range .spec.resourceGroups}}{{range .flavors}}{{range .resources}}{{if eq .name \"$GPU\"}}{{.nominalQuota}}|{{end}}{{end}}{{end}}{{end}}" \
  clusterqueues.kueue.x-k8s.io,cohorts.kueue.x-k8s.io -l "$OTHERS")
present=$(each "{{with .status.allocatable}}{{with index . \"$GPU\"}}{{.}}|{{end}}{{end}}" nodes)
total() { echo "$1" | awk '{ sum += $1 * ($1 ~ /k$/ ? 1000 : 1) } END { print int(sum) }'; }
promised=$(total "$promised") present=$(total "$present")
if [ "$promised" -gt 0 ] && [ $((promised + GPUS)) -gt "$present" ]; then
  harm "Your queues promise $promised GPUs and ours $GPUS, but the nodes have $present. Jobs would be admitted that no node can hold. Export an overlay with --site."
fi

# In v1beta1 the section has a switch, which is off if left out. In v1beta2 it is the switch.
SECTION='/^fairSharing:/,/^[A-Za-z]/'
sharing=$(sed -n -e "$SECTION{" -e '/^fairSharing:/p' -e '/^ /p' -e '}' "$scratch/live" | tr -d ' \t\r\n"')
switch="" fair=""
if grep -q '^apiVersion:.*/v1beta1' "$scratch/live"; then
  switch="  enable: true"
  if echo "$sharing" | grep -Eiq 'enable:(true|yes|on)'; then fair=on; fi
elif echo "$sharing" | grep -Eq '^fairSharing:.' && ! echo "$sharing" | grep -Eiq '^fairSharing:(null|~)|enable:(false|no|off)'; then
  fair=on
fi

if [ -z "$fair" ]; then
  cohorts=$(each '{{with .spec.cohortName}}Fair sharing would be switched on for your cohort {{.}} too, and change who borrows and who is evicted there.|{{end}}' \
    clusterqueues.kueue.x-k8s.io -l "$OTHERS")
  harm "$cohorts"
  grep -q '^kind:' "$scratch/live" || harm "Kueue's configuration has no line that starts with kind:, so add fair-sharing.yaml to it by hand."
fi
stop_if_harmful

kubectl apply -f queues.yaml
if [ -n "$fair" ]; then
  echo "Fair sharing is on already, and is left as it is."
else
  { cat fair-sharing.yaml; echo "$switch"; } | sed '/^#/d; /^$/d; s/$/  # queuetune/' > "$scratch/lines"
  # A section that is switched off stays as a comment, for the undo.
  sed -e "/^kind:/r $scratch/lines" -e "$SECTION{" -e 's/^fairSharing:/#queuetune &/' \
    -e 's/^ /#queuetune &/' -e '}' "$scratch/config" > "$scratch/new"
  write_config "$KUEUE" kueue-manager-config controller_manager_config.yaml "$scratch/new"
fi
