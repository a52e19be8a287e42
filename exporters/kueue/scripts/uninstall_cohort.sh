KUEUE=${KUEUE_NAMESPACE:-kueue-system}
busy=$(each '{{with .status}}{{if or .pendingWorkloads .reservingWorkloads}}busy{{end}}{{end}}' \
  clusterqueues.kueue.x-k8s.io -l "$OURS")
[ -z "$busy" ] || stay_for "Jobs still wait or run in these queues, and those that wait would never start."
read_config "$KUEUE" kueue-manager-config controller_manager_config.yaml "$scratch/config"

for kind in localqueues clusterqueues cohorts resourceflavors; do
  kubectl delete "$kind.kueue.x-k8s.io" --all-namespaces -l "$OURS"
done
# Only the lines that install.sh marked. Your own fairSharing stays.
sed '/  # queuetune$/d; s/^#queuetune //' "$scratch/config" > "$scratch/new"
if ! cmp -s "$scratch/config" "$scratch/new"; then
  write_config "$KUEUE" kueue-manager-config controller_manager_config.yaml "$scratch/new"
  echo "Restarting Kueue. Running jobs go on."
  kubectl -n "$KUEUE" rollout restart deployment kueue-controller-manager ||
    { echo "All is put back, but Kueue reads its configuration only at its start. Restart it." >&2; exit 1; }
fi
