# A Workload keeps the value of a deleted class, and one below 0 would wait behind all new jobs.
ranked=$(each '{{$done := false}}{{with .status}}{{range .conditions}}{{if and (eq (print .type) "Finished") (eq (print .status) "True")}}{{$done = true}}{{end}}{{end}}{{end}}{{if and .spec.priority .spec.priorityClassRef (not $done)}}{{.spec.priorityClassRef.name}}/{{.metadata.namespace}}/{{.metadata.name}}|{{end}}' \
  workloads.kueue.x-k8s.io --all-namespaces)
ours=$(each '{{.metadata.name}}|' @CLASS_KIND@ -l "$OURS")
for class in $ours; do
  for workload in $(echo "$ranked" | sed -n "s|^$class/||p"); do
    set -- -n "${workload%/*}" "workloads.kueue.x-k8s.io/${workload#*/}"
    kubectl patch "$@" --type merge -p '{"spec": {"priority": 0}}' ||
      [ -z "$(kubectl get "$@" --ignore-not-found -o name || echo unknown)" ] ||
      { echo "Routing has stopped, and the classes stay. Run this again to undo the rest." >&2; exit 1; }
  done
done
