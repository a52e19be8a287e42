NAMES=@NAMES@

# A user with a QOS list of their own does not inherit their account's.
change_lists() {
  change modify account where cluster="$cluster" set "$1"
  sacctmgr -nP show assoc cluster="$cluster" format=user | sort -u | xargs -n 100 |
    tr ' ' , | while read -r users; do
    change modify user where user="$users" cluster="$cluster" set "$1"
  done
}

# Those of this export's QOS that exist, as NAME|PRIORITY|CAPS.
our_qos() { sacctmgr -nP show qos "$NAMES" format=Name,Priority,GrpTRES; }

# Arguments: the name, its priority and its cap. Slurm takes no cap on GPUs that it does not count.
define() {
  [ -n "$(sacctmgr -nP show qos "$1" format=name)" ] || change add qos "$1" || return
  case ",$(setting AccountingStorageTRES),:$3" in *,gres/@GRES@,* | *=[0-9]*) ;; *) set -- "$1" "$2" ;; esac
  qos=$1; shift
  change modify qos "$qos" set Flags=DenyOnLimit "$@"
}

# Safe to run again, also over an earlier export.
create_qos() {
@DEFINITIONS@
  change_lists "QOS+=$NAMES"
}

# Reads what our_qos printed.
restore_qos() {
  while IFS='|' read -r name priority caps; do
    define "$name" Priority="$priority" GrpTRES="${caps:-gres/@GRES@=-1}"
  done
}

# A running job cannot leave its QOS, so that one stays, but nobody may use it.
delete_qos() {
  [ $# -gt 0 ] || return 0
  # Deleting a QOS that is still listed can wipe the other QOS from those lists.
  change_lists "QOS-=$(echo "$@" | tr ' ' ,)"
  in_use=$(squeue -a -h -o %q)
  for name; do
    if printf '%s\n' "$in_use" | grep -qx "$name"; then
      define "$name" Priority=0 GrpTRES=gres/@GRES@=-1
      echo "Jobs still run in the QOS $name, which now does nothing. To delete it, run this script again once they have ended."
    else
      change delete qos "$name"
    fi
  done
}
