# slurmctld calls the script only at a submission or an edit, so the jobs in the queue are walked.
READ_QUEUE=@READ_QUEUE@
US=$(printf '\037')

# A line for each job: id, name for scontrol, state, user, account, QOS, partitions, tasks, whether
# it takes whole nodes, licences and AdminComment, with $US between them.
queued() {
  if [ "$version" -ge 2605 ]; then sharing=Exclusive whole='^(NODE|TOPO)$'; else sharing=OverSubscribe whole='^NO$'; fi
  format=$(printf "%s:$US," JobID JobArrayID State UserName Account QOS Partition NumTasks $sharing Licenses)
  rows=$(squeue -a -h -r --local --sort=i "--Format=${format}admin_comment:$(printf '\036')") || return
  printf %s "$rows" | awk -v whole="$whole" "$READ_QUEUE" | sort -n
}

# Reads lines of a job and its changes, and says what it is doing. Fails if Slurm refuses some.
update_jobs() {
  doing=$1 count=0 refused=0
  while IFS=$US read -r job first second third; do
    [ $count != 0 ] || echo "$doing."
    [ $(((count += 1) % 500)) != 0 ] || echo "$count so far."
    said=$(scontrol update job="$job" "$(printf %b "$first")" ${second:+"$second"} ${third:+"$third"} 2>&1 < /dev/null) || case "$said" in
      *"already finished"* | *"Invalid job id"* | *scrontab*) ;;
      *) [ $((refused += 1)) -gt 10 ] || echo "Job $job stays as it is: $said" >&2 ;;
    esac
  done
  [ $refused = 0 ] || { echo "Slurm refused $refused of $count." >&2; return 1; }
}

# Adds to each job's line the QOS that it would get if it asked for none.
with_default_qos() {
  associations=$(tagged assoc sacctmgr -nP show assoc cluster="$cluster" format=Account,User,QOS,DefaultQOS) || return
  printf '%s\n' "$associations" "$1" | awk -F"$US" '
    /^assoc\|/ {
      split($0, cell, "|"); own = 0
      for (n = split(cell[4], list, ","); n > 0; n--) if (list[n] !~ /^@PREFIX@-[0-9]/) { own++; only = list[n] }
      if (cell[2] == "root" && cell[3] == "") fallback = cell[5]
      if (!((cell[2], cell[3]) in usual)) usual[cell[2], cell[3]] = cell[5] != "" ? cell[5] : own == 1 ? only : ""
      next
    }
    NF { print $0 FS (usual[$5, $4] != "" ? usual[$5, $4] : fallback != "" ? fallback : "normal") }'
}

# The installed script routes each job as it would a new one. A running job may wait again, and it
# counts against its share, but it cannot change its QOS.
route_queue() {
  grep -qs '^local ROUTE = ' "$ours" && grep -q '^local TRIAL = false' "$ours" || return 0
  runs "$(sed -n 's/^local EXPORT = "\(.*\)"/\1/p' "$ours")" || return
  jobs=$(queued) && gres=$(tagged gres sinfo -a -h -o '%R|%G') || return
  [ $POOL = 0 ] || jobs=$(with_default_qos "$jobs") || return
  printf '%s\n' "$gres" "$jobs" | awk -F"$US" -v pool=$POOL '
    /^gres\|/ { split($0, cell, "|"); if (cell[3] ~ /(^|,)@GRES@:/) has_gpus[cell[2]] = any = 1; next }
    !NF || $3 == "COMPLETING" { next }
    pool ? $3 == "PENDING" && ($6 == $12 || $6 ~ /^@PREFIX@-[0-9]/) : $11 !~ /queuetune:base=/ {
      may_have_gpus = !any
      for (n = split($7, partition, ","); n > 0; n--) if (partition[n] in has_gpus) may_have_gpus = 1
      if (may_have_gpus) print $2 FS "AdminComment=queuetune:route:tasks=" $8 ":whole=" $9
    }' | update_jobs "Routing the jobs in the queue"
}

# What each queue of the installed script gives. Its scale may be written as a fraction.
points_given() {
  [ ! -f "$ours" ] || awk '/^local SCALE = / { scale = $4 / ($5 == "/" ? $6 : 1) } /^  [{]name = .*, points = / { points[++queues] = $6 + 0 }
    END { for (n = 1; n <= queues; n++) printf "%.0f,", int(points[n] * scale + 0.5) }' "$ours"
}
# This file has those of a replaced script, for as long as jobs in the queue may still have them.
stale="$folder/queuetune.replaced-points"
given=$(points_given; [ ! -f "$stale" ] || cat "$stale")
# After the script is replaced, since jobs get its points before the queue has been read.
add_points_given() { given=${given:+$given$(points_given)}; }

# Takes off our points, marks and licences. A factor that no queue gives was set by hand, and stays.
unroute_queue() {
  jobs=$(queued) || return
  case "$jobs" in *queuetune:base=*) ;; *) rm -f "$stale"; return ;; esac
  { tagged factor sprio -h -o '%i|%S' 2> /dev/null || true; printf '%s\n' "$jobs"; } | awk -F"$US" -v given="$given" '
    /^factor\|/ { split($0, cell, / *\| */); factor[cell[2]] = cell[3]; next }
    match($11, / ?queuetune:base=-?[0-9]+:gpus=[0-9]+/) {
      split(substr($11, RSTART), cell, /[=:]/); base = cell[3]
      changes = "AdminComment=" substr($11, 1, RSTART - 1) substr($11, RSTART + RLENGTH)
      if (given == "" || !($1 in factor) || index(",0," given, sprintf(",%.0f,", factor[$1] - base))) changes = changes FS "SiteFactor=" base
      others = ""; found = 0; count = split($10, licence, ",")
      for (n = 1; n <= count; n++) if (licence[n] ~ /^@PREFIX@-[0-9]/) found = 1; else others = others "," licence[n]
      print $2 FS changes (found ? FS "Licenses=" substr(others, 2) : "")
    }' | update_jobs "Taking the points off the jobs in the queue" && rm -f "$stale"
}

# Deletes these QOS, after giving the jobs that wait in them their default QOS.
retire_qos() {
  [ $# -gt 0 ] || return 0
  jobs=$(queued) && jobs=$(with_default_qos "$jobs") || return
  printf '%s\n' "$jobs" | awk -F"$US" -v names=" $* " '$3 == "PENDING" && index(names, " " $6 " ") { print $2 FS "QOS=" $12 }' |
    update_jobs "Giving the waiting jobs their default QOS" || return
  delete_qos "$@"
}
