read_config @NAMESPACE@ @CONFIG_MAP@ volcano-scheduler.conf "$scratch/config"
sed 's/#.*//' "$scratch/config" > "$scratch/live"
check_names @CLASS_KIND@ "$(printf 'priorityclass.scheduling.k8s.io/%s\n' @CLASSES@)"
if grep -q '^actions:.*preempt' "$scratch/live"; then
  harm "The scheduler runs preempt, so jobs in these classes would evict those of a lower priority."
fi
grep -Eq "name: *[\"']?priority" "$scratch/live" ||
  harm "The scheduler has no priority plugin, so the classes would order nothing."
defaults=$(each '{{if .globalDefault}}Your PriorityClass {{.metadata.name}} is the default, and routed jobs would no longer get it.|{{end}}' priorityclasses)
harm "$defaults"
stop_if_harmful
