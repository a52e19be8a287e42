[ -f before.conf ] || { echo "Routing has stopped, and the rest stays. There is no before.conf here, so run this where install.sh ran." >&2; exit 1; }
read_config @NAMESPACE@ @CONFIG_MAP@ volcano-scheduler.conf "$scratch/live"
cmp -s "$scratch/live" volcano-scheduler.conf || cmp -s "$scratch/live" before.conf ||
  stay_for "The scheduler's configuration was edited since install.sh ran, and those edits would be lost."
in_use=$(each '{{if ne (print .status.phase) "Completed"}}{{.spec.queue}}|{{end}}' podgroups.scheduling.volcano.sh --all-namespaces)
stay_for "$(echo "$in_use" | sort -u | sed -n 's/^@PREFIX@-[0-9].*/Jobs are still in &, and a job cannot change its queue./p')"

write_config @NAMESPACE@ @CONFIG_MAP@ volcano-scheduler.conf before.conf
kubectl delete queues.scheduling.volcano.sh -l "$OURS"
