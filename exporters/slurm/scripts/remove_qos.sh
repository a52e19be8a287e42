NAMES=@NAMES@
jobs=$(squeue -a -h -o %q)
harm "$(echo "$jobs" | sed -n 's/^@PREFIX@-[0-9].*/Jobs still have the QOS &. Wait for them to end./p')"
stop_if_harmful

# Deleting a QOS that is still listed can wipe the other QOS from those lists.
change_lists "QOS-=$NAMES"
change delete qos "$NAMES"
