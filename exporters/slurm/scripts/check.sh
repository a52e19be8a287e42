WANTED=@WANTED@
PLANNER=@PLANNER@

if [ -d "$journal" ]; then
  [ -f "$journal/marked" ] || stop "An earlier run was cut short. First run: sh uninstall.sh"
  gone=$(differing after)
  [ $ROUTES = 0 ] || grep -qs "\"$ID\"" "$ours" || gone="${gone:-Its queues have been replaced.}"
  [ -z "$gone" ] || stop "$gone
This change was installed before. To install it again, first run: sh uninstall.sh"
  echo "This change is installed already."
  exit
fi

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
facts=$(live && job_kinds)
plan=$(printf '%s\n' "$facts" "$WANTED" | with_live "$PLANNER" -v gpus=gres/@GRES@ -v fitted=@FITTED@ -v scope=@SCOPE@)
harm "$(lines_of harm "$plan")"
lines=$(lines_of line "$plan")
lines_of say "$plan"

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
  if [ @REPLACES@ = 0 ] && grep -qs 'licences = [0-9]' "$ours"; then
    stop "The queues that are installed have shares, and this export does not know of them. Search or export again on the site as it is now, or first run their uninstall.sh, of which $folder/queuetune-undo has a copy."
  fi
  if [ @TRIAL@ = 1 ] && grep -qs '^local TRIAL = false' "$ours"; then
    stop "Queues are installed, and a trial would switch them off. First run their uninstall.sh."
  fi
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
  case "$(setting SchedulerParameters)" in
    *bf_min_prio_reserve*) harm "The points would lift jobs over your bf_min_prio_reserve, and so give them reservations." ;;
  esac
  case "$(preemption_rules | tr '[:upper:]' '[:lower:]')" in
    *within* | *priority*) harm "Your PreemptMode or PreemptParameters compares the priorities of jobs, so the points would decide who is preempted. The figures leave that out." ;;
  esac
  case "$own" in
    *admin_comment*) harm "Your job_submit.lua uses AdminComment, to which a word is added for each routed job. Make sure that its readers can take that." ;;
  esac
fi
case "$LICENCES:$(setting SchedulerParameters)" in
  1:*bf_licenses*) harm "Under your bf_licenses, a job that waits for its queue's share would hold up all jobs behind it." ;;
esac
[ -z "$lines$new_plugins" ] || check_conf_is_loaded
stops=$(lines_of stop "$plan")
[ -z "$stops" ] || stop "$harms$stops"
stop_if_harmful
