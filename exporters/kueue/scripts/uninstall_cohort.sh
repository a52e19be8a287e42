KUEUE=${KUEUE_NAMESPACE:-kueue-system}
busy=$(each '{{with .status}}{{if or .pendingWorkloads .reservingWorkloads}}busy{{end}}{{end}}' \
  clusterqueues.kueue.x-k8s.io -l "$OURS")
[ -z "$busy" ] || harm "Jobs still wait or run in these queues, and those that wait would never start."
read_config "$KUEUE" kueue-manager-config controller_manager_config.yaml "$scratch/config"
stop_if_harmful

for kind in localqueues clusterqueues cohorts resourceflavors; do
  kubectl delete "$kind.kueue.x-k8s.io" --all-namespaces -l "$OURS"
done
# Only the lines that install.sh added. Your own fairSharing stays.
sed '/  # queuetune$/d' "$scratch/config" > "$scratch/new"
write_config "$KUEUE" kueue-manager-config controller_manager_config.yaml "$scratch/new"
