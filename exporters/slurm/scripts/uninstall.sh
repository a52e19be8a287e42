own=$([ ! -f "$script" ] || sed '/ -- queuetune$/d' "$script")
if ! grep -qs ' -- queuetune$' "$script"; then
  echo "$script does not run queuetune.lua, and is left as it is."
elif [ -z "$own" ]; then
  case "$(setting JobSubmitPlugins)" in
    *lua*) harm "slurmctld cannot start without a job_submit.lua. First take lua out of JobSubmitPlugins, and restart it." ;;
  esac
  stop_if_harmful
  rm -f "$script"
else
  # Edits that you have made since are kept.
  if [ -f "$saved" ] && [ "$own" = "$(cat "$saved")" ]; then
    cat "$saved" > "$script"
  else
    printf '%s\n' "$own" > "$script"
  fi
  reload
fi
rm -f "$folder/queuetune.lua" "$saved"

jobs=$(squeue -a -h -O 'JobID:|,admin_comment:')
printf '%s\n' "$jobs" | sed -n 's/^\([0-9]*\)|\(.*\)queuetune:base=\(-\{0,1\}[0-9]*\):gpus=[0-9]*\(.*\)/\1|\3|\2\4/p' |
  while IFS='|' read -r job base comment; do
    scontrol update job="$job" SiteFactor="$base" AdminComment="${comment% }" ||
      echo "Job $job keeps its points. It may have just ended." >&2
  done
echo "Removed."
