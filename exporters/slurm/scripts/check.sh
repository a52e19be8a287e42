WANTED=@WANTED@

# What shows where a cap is set.
job_kinds() {
  case "$WANTED" in *"find|"*) ;; *) return 0 ;; esac
  tagged gres sinfo -a -h -o '%R|%G' &&
    tagged default sacctmgr -nP show assoc cluster="$cluster" format=Account,User,Partition,QOS,DefaultQOS &&
    { tagged job sacct -a -X -nP -S now-14days -o Account,User,QOS,Partition,ReqTRES,AllocTRES || true; }
}
preemption_rules() {
  case "$(setting PreemptType)" in
    *qos) sacctmgr -nP show qos format=PreemptMode ;;
    *partition_prio) scontrol -a -o show partition | tr ' ' '\n' | sed -n 's/^PreemptMode=//p' ;;
    *) return 0 ;;
  esac
  setting PreemptMode
  setting PreemptParameters
}

check_change() {
  facts=$(live && job_kinds)
  plan=$(printf '%s\n' "$facts" "$WANTED" | with_live "$PLANNER" -v gpus=gres/@GRES@ -v fitted=@FITTED@ -v scope=@SCOPE@)
  harm "$(lines_of harm "$plan")"
  lines=$(lines_of line "$plan")
  at_restart=$(lines_of restart "$plan")
  [ $POOL = 0 ] || echo "QOS, for every user: $NAMES"
  lines_of say "$plan"
  if [ -n "$at_restart" ]; then
    if [ "$version" -ge 2311 ] || under_systemd; then echo "That takes a restart of slurmctld, which install.sh makes."
    else echo "That takes a restart of slurmctld, which install.sh leaves to you, since systemd does not run it."
    fi
  fi

  for partition in @PARTITIONS@; do
    [ -n "$(sinfo -h -p "$partition" -o %R)" ] || harm "There is no partition $partition."
  done
  plugins=$(setting JobSubmitPlugins | sed 's/(null)//')
  new_plugins=""
  if [ $ROUTES = 1 ]; then
    echo "$script: runs queuetune.lua after your own rules"
    case "$own" in
      *"Written by queuetune"*) harm "$script holds an earlier export. Take that out first." ;;
    esac
    if grep -qs '^local TRIAL = false' "$ours" && [ "$(grep -c '^local MARK' "$ours")" != @SETS_POINTS@ ]; then
      stop "Queues for a pool and an overlay cannot take each other's place. First run the uninstall.sh of the queues that are installed."
    fi
    if [ @REPLACES@ = 0 ] && grep -qs 'licences = [0-9]' "$ours"; then
      stop "The queues that are installed have shares, and this export does not know of them. Search or export again on the site as it is now, or first run their uninstall.sh, of which $folder/queuetune-undo has a copy."
    fi
    if [ @TRIAL@ = 1 ] && grep -qs '^local TRIAL = false' "$ours"; then
      stop "Queues are installed, and a trial would switch them off. First run their uninstall.sh."
    fi
    if grep -qs '^local TRIAL = false' "$ours" && ! grep -q "\"$ID\"" "$ours"; then
      if [ @REPLACES@ = 1 ]; then echo "$ours: its queues are replaced, until the undo"
      else echo "$ours: its queues are replaced, and the undo does not bring them back"
      fi
    fi
    command -v sbatch > /dev/null ||
      stop "There is no sbatch on the PATH, so nothing could tell whether slurmctld has loaded the script."
    harm "$(lines_of harm "$limits")"
    case "$plugins" in
      *lua*) ;;
      *)
        new_plugins="${plugins:+$plugins,}lua"
        echo "JobSubmitPlugins: ${plugins:-unset} -> $new_plugins"
        [ -z "$own" ] || harm "$script is not in use today, and its rules would take effect too."
        setting PluginDir | tr : '\n' | while read -r place; do ls "$place" 2> /dev/null; done | grep -qx job_submit_lua.so ||
          stop "This Slurm was built without Lua: its PluginDir has no job_submit_lua.so."
        ;;
    esac
  fi
  if [ @SETS_POINTS@ = 1 ]; then
    case "$(setting PrioritySiteFactorPlugin)" in
      "" | "(null)" | *none) ;;
      *) harm "Your PrioritySiteFactorPlugin sets site_factor too, and may overwrite the points." ;;
    esac
    case "$(preemption_rules | tr '[:upper:]' '[:lower:]')" in
      *within* | *priority*) harm "Your PreemptMode or PreemptParameters compares the priorities of jobs, so the points would decide who is preempted. The figures leave that out." ;;
    esac
    case "$own" in
      *admin_comment*) harm "Your job_submit.lua uses AdminComment, to which a word is added for each routed job. Make sure that its readers can take that." ;;
    esac
  fi
  if [ @REORDERS@ = 1 ]; then
    case "$(setting SchedulerParameters)" in
      *bf_min_prio_reserve*) harm "The new priorities would move jobs across your bf_min_prio_reserve, and so change which get reservations." ;;
    esac
    harm "$(lines_of threshold "$limits")"
  fi
  if [ $POOL = 1 ]; then
    check_pool
    case "$at_restart" in
      *PriorityType*) harm "$(conf_files | while read -r file; do
        sed 's/#.*//' "$file" | grep -iE 'PriorityWeight[a-z]* *= *[^0 ]' | grep -iv PriorityWeightQOS || true
      done | sed 's/^/This line of slurm.conf counts for nothing today, and would under priority\/multifactor: /')" ;;
    esac
  fi
  case "$LICENCES:$(setting SchedulerParameters)" in
    1:*bf_licenses*) harm "Under your bf_licenses, a job that waits for its queue's share would hold up all jobs behind it." ;;
  esac
  [ -z "$lines$at_restart$new_plugins" ] || check_conf_is_loaded
  [ -z "$lines$new_plugins" ] || [ "$version" -lt 2311 ] ||
    echo "install.sh and uninstall.sh run \`scontrol reconfigure\`, which restarts this slurmctld. Running jobs go on."
  stops=$(lines_of stop "$plan")
  [ -z "$stops" ] || stop "$harms$stops"
  stop_if_harmful
}

limits=""
[ $ROUTES = 0 ] && [ @REORDERS@ = 0 ] || limits=$(read_limits)
if [ -d "$journal" ]; then
  [ -f "$journal/marked" ] || stop "An earlier run was cut short. First run: sh uninstall.sh"
  gone=$(differing after)
  [ $ROUTES = 0 ] || grep -qs "\"$ID\"" "$ours" || gone="${gone:-Its queues have been replaced.}"
  [ -z "$gone" ] || stop "$gone
This change was installed before. To install it again, first run: sh uninstall.sh"
  echo "This change is installed already."
else
  check_change
fi
