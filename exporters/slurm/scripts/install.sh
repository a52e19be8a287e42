[ -w "$folder" ] && [ -f "$folder/slurm.conf" ] || { echo "Run this as root on the controller." >&2; exit 1; }
hook="dofile([[$folder/queuetune.lua]]) -- queuetune"
own=$([ ! -f "$script" ] || sed '/ -- queuetune$/d' "$script")
case "$own" in
  *"Written by queuetune"*) harm "$script holds an earlier export. Take that out first." ;;
esac
for partition in @PARTITIONS@; do
  [ -n "$(sinfo -h -p "$partition" -o %R)" ] || harm "There is no partition $partition, so none of its jobs would be routed."
done
scale=1
if [ @SETS_POINTS@ = 1 ]; then
  # Points mean something only beside the weights that they were tuned with.
  weights=$({ setting 'PriorityWeight\(Age\|FairShare\|JobSize\|QOS\|Partition\)'
    setting PriorityWeightTRES | tr , '\n' | grep -i '^gres/' | sed 's/.*=//'
  } | awk '{ sum += $1 } END { printf "%.0f", sum }')
  if [ @FITTED@ = 1 ] && [ @WEIGHTS@ -gt 0 ] && [ "$weights" -gt 0 ]; then
    scale="$weights / @WEIGHTS@"
    echo "The points are scaled by $scale, from the fitted weights to yours."
  elif [ $((weights * 4)) -gt $((@WEIGHTS@ * 5)) ] || [ $((weights * 5)) -lt $((@WEIGHTS@ * 4)) ]; then
    harm "Your priority weights add up to $weights, but the points were tuned beside @WEIGHTS@. Read the site again, with: queuetune site read slurm"
  fi
  [ "$(setting PriorityType)" = priority/multifactor ] ||
    harm "PriorityType is not priority/multifactor, so the points would count for nothing."
  case "$(setting PrioritySiteFactorPlugin)" in
    "" | "(null)" | *none) ;;
    *) harm "Your PrioritySiteFactorPlugin sets site_factor too, and may overwrite the points." ;;
  esac
  case "$(setting SchedulerParameters)" in
    *bf_min_prio_reserve*) harm "The points would lift jobs over your bf_min_prio_reserve, and so give them reservations." ;;
  esac
  case "$own" in
    *admin_comment*) harm "Your job_submit.lua uses AdminComment, to which a word is added for each routed job. Make sure that its readers can take that." ;;
  esac
fi

# The line goes last, but above a final `return`.
hooked=$(printf '%s\n' "$own" | HOOK="$hook" awk '
  { line[NR] = $0 }
  !/^[ \t\r]*(--.*)?$/ { last = NR }
  END {
    above = line[last] ~ /^[ \t]*return/ && line[last] !~ /[ \t;)]end[ \t\r]*$/ ? last : 0
    for (n = 1; n <= NR; n++) { if (n == above) print ENVIRON["HOOK"]; print line[n] }
    if (!above) print ENVIRON["HOOK"]
  }')
for luac in luac5.4 luac5.3 luac luac5.1; do
  if command -v $luac > /dev/null && printf '%s\n' "$own" | $luac -p - 2> /dev/null; then
    printf '%s\n' "$hooked" | $luac -p - ||
      { echo "Nothing was changed. End $script with a plain \`end\` or a line of \`return\`." >&2; exit 1; }
    break
  fi
done
stop_if_harmful

if [ ! -f "$folder/queuetune.lua" ] && [ -f "$script" ]; then cp -p "$script" "$saved"; fi
umask 022
sed "s|^local SCALE = 1$|local SCALE = $scale|" job_submit.lua > "$folder/queuetune.lua"
printf '%s\n' "$hooked" > "$script"
reload
case "$(setting JobSubmitPlugins)" in
  *lua*) echo "Installed. It applies from the next job." ;;
  *) echo "Installed. It applies once JobSubmitPlugins in slurm.conf has lua, and slurmctld is restarted." ;;
esac
