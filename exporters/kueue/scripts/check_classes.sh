check_names @CLASS_KIND@ "$(printf 'workloadpriorityclass.kueue.x-k8s.io/%s\n' @CLASSES@)"
evicting=$(each '{{$queue := .metadata.name}}{{with .spec.preemption}}{{if or (ne (print .withinClusterQueue) "Never") (eq (print .reclaimWithinCohort) "LowerPriority") (and .borrowWithinCohort (eq (print .borrowWithinCohort.policy) "LowerPriority"))}}{{$queue}}|{{end}}{{end}}' \
  clusterqueues.kueue.x-k8s.io)
for queue in $evicting @NEWLY_EVICTING@; do
  harm "The ClusterQueue $queue evicts by priority, so jobs in these classes would evict those of a lower priority."
done
if [ -n "$(kubectl get workloadpriorityclasses.kueue.x-k8s.io default --ignore-not-found -o name)" ]; then
  harm "You have a WorkloadPriorityClass named default, which routed jobs would no longer get."
fi
defaults=$(each '{{if .globalDefault}}Your PriorityClass {{.metadata.name}} is the default, and would no longer order routed jobs.|{{end}}' priorityclasses)
harm "$defaults"
stop_if_harmful
