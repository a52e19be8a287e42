jobs=$(squeue -a -h -o %q)
harm "$(echo "$jobs" | sed -n 's/^@PREFIX@-[0-9].*/Jobs still have the QOS &. Wait for them to end./p')"
stop_if_harmful
delete_qos $(our_qos | cut -d'|' -f1)
