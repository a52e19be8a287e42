groups=$(each '{{if ne (print .status.phase) "Completed"}}{{.spec.priorityClassName}}|{{end}}' podgroups.scheduling.volcano.sh --all-namespaces)
jobs=$(each '{{if or .status.active .spec.suspend}}{{.spec.template.spec.priorityClassName}}|{{end}}' jobs.batch --all-namespaces)
stay_for "$(printf '%s\n' "$groups" "$jobs" | sort -u |
  sed -n 's/^@PREFIX@-[0-9].*/Unfinished jobs have the class &, and Kubernetes would refuse their next pods./p')"
