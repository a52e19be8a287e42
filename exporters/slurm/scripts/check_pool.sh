GRES=@GRES@ CAPPED=@CAPPED@ NAMES=@NAMES@ SCOPE="@PARTITIONS@"

# Queues for a pool must have it to themselves.
check_pool() {
  partitions=$(scontrol -a -o show partition)
  gres=$(sinfo -a -h -o '%R|%G')
  POLICY=GrpTRES,GrpJobs,GrpSubmit,GrpTRESMins,GrpTRESRunMins,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall
  QOS_POLICY=$POLICY,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES,Flags,Preempt
  qos=$(sacctmgr -nP show qos format=Name,Priority,UsageFactor,$QOS_POLICY)
  associations=$(sacctmgr -nP show assoc cluster="$cluster" format=Account,User,QOS,DefaultQOS,$POLICY,MaxJobs,MaxSubmit)
  recent=$(sacct -a -X -nP -S now-30days -o User | sort -u)

  found=$({
    echo "$gres" | sed 's/^/gres|/'
    echo "$qos" | sed 's/^/qos|/'
    echo "$associations" | sed 's/^/assoc|/'
    echo "$recent" | sed 's/^/user|/'
    echo "$partitions" | sed 's/^/partition|/'
  } | awk -F'|' -v gres="$GRES" -v capped="$CAPPED" -v names="$NAMES" -v scope="$SCOPE" \
    -v columns="$QOS_POLICY" -v enforced="$(setting AccountingStorageEnforce)" '
    function ours(name) { return name ~ /^@PREFIX@-[0-9]/ }
    function listed(list, name) { return index("," list ",", "," name ",") }
    function value(key) { return match($0, " " key "=[^ ]*") ? substr($0, RSTART + length(key) + 2, RLENGTH - length(key) - 2) : "" }
    function few(kind, text) { if (++said[kind] <= 5) print text }
    BEGIN { split(columns, column, ","); count = split(names, name, ","); gsub(/ /, ",", scope); gpus = "gres/" gres "[=:]"; fallback = "normal" }

    $1 == "gres" && $3 ~ "(^|,)" gres ":" && (scope == "" || listed(scope, $2)) { routed[$2] = 1 }
    $1 == "qos" && !ours($2) {
      if ($3 > 0) print "Your QOS " $2 " has priority " $3 ". QOS priorities are divided by the highest, and the new PriorityWeightQOS would apply to yours too."
      if ($4 != 1) policy[$2] = " UsageFactor"
      for (n = 5; n <= NF; n++) if ($n != "") { policy[$2] = policy[$2] " " column[n - 4]; if (n < NF - 1) limits = 1 }
      if ($5 ~ gpus) gpu_cap[$2] = 1
      preempts[$2] = $NF
    }
    $1 == "assoc" {
      if ($2 == "root" && $3 == "" && $5 != "") fallback = $5
      for (n = 6; n <= NF; n++) if ($n != "") limits = 1
      if (capped && $6 ~ gpus) few("cap", "The GPU limit of " ($3 == "" ? "" : $3 " in ") "the account " $2 " would be switched off, because a cap on a QOS replaces it.")
      if ($3 == "") next
      known[$3] = 1
      own = 0
      for (n = split($4, list, ","); n > 0; n--) if (!ours(list[n])) { own++; only = list[n] }
      if ($5 == "" && own == 1 && only != fallback)
        few("default", "The jobs of " $3 " in " $2 " would be refused, because " only " is their default QOS only while it is their only one. First run: sacctmgr modify user " $3 " where account=" $2 " set DefaultQOS=" only)
      defaults[$5 != "" ? $5 : own == 1 ? only : fallback] = 1
    }
    $1 == "user" && $2 != "" && !($2 in known) && capped && enforced !~ /associations/ {
      few("user", "The user " $2 " has no association, and AccountingStorageEnforce would lock them out.")
    }
    $1 == "partition" {
      split($2, word, /[= ]/); partition = word[2]
      if (!(partition in routed)) { few("other", "The new backfill settings would also change the partition " partition ", whose jobs are not routed."); next }
      allowed = value("AllowQos")
      for (n = 1; n <= count; n++) if (allowed != "" && allowed != "ALL" && !listed(allowed, name[n]))
        print "The partition " partition " has AllowQos, so no job there would be routed. Add " names " to it."
      if (capped && value("QoS") in gpu_cap) print "The QOS of the partition " partition " has a GPU cap, which would cancel the caps of the queues."
    }
    END {
      for (each in defaults) {
        if (policy[each] != "") print "GPU jobs would lose what the default QOS " each " sets:" policy[each] "."
        for (other in preempts) if (listed(preempts[other], each)) print "The QOS " other " could no longer preempt the GPU jobs that now have " each "."
      }
      if (capped && limits && enforced !~ /limits/) print "AccountingStorageEnforce would switch on limits in your database that do not count today."
    }')
  harm "$found"
  for factor in Age Assoc FairShare JobSize Partition TRES; do
    case "$(setting PriorityWeight$factor)" in
      "" | 0 | "(null)") ;;
      *) harm "The queues' priorities would swamp your PriorityWeight$factor. To add to it, export an overlay with --site." ;;
    esac
  done
  if [ -f "$script" ] && sed '/Written by queuetune/,$d' "$script" | grep -Eq 'qos[]"]* *= *[^=]'; then
    harm "Your job_submit.lua sets a QOS, and a job that has one is not routed."
  fi
}
