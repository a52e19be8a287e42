if [ -d "$journal" ]; then
  harm "$(differing before,after | sed 's/$/ The undo would overwrite that./')"
  if [ -f "$journal/marked" ]; then
    harm "$(marked_lines "$ID" | grep -vxFf "$journal/marked" | sed 's/^/This line of slurm.conf was edited since, by hand or by a later change: /')"
  fi
else
  for other in "$folder"/queuetune-undo/*/uninstall.sh; do
    [ ! -f "$other" ] || echo "Another change is installed, and stays. Its undo is: sh $other" >&2
  done
fi
later=$(grep -ls "\"$ID\"" "$folder"/queuetune-undo/*/replaced.lua || true)
[ -z "$later" ] || harm "A later change has replaced these queues. Undo it first: sh $(dirname "$later")/uninstall.sh"
# The queues that this change replaced come back, unless others have taken its place.
goes_back=""
[ ! -f "$replaced" ] || ! grep -qs "\"$ID\"" "$ours" || goes_back=yes
if [ $ROUTES = 1 ] && [ -z "$force" ] && grep -qs '^local EXPORT = ' "$ours" && ! grep -q "\"$ID\"" "$ours"; then
  echo "The queues in $ours are those of another export, and stay. --force removes them." >&2
  ROUTES=0
fi
# Rules that you have added since still need Lua.
drop_lua=""
[ $ROUTES = 0 ] || [ -n "$goes_back" ] || [ "$own" != "$(cat "$saved" 2> /dev/null)" ] || drop_lua=$(marked_lines lua)
reconfigure=$drop_lua$(grep -Es '^edit\|(conf|partition)\|' "$journal/edits" || true)
# After a run that was cut short, the edits that are not loaded are its own.
[ -z "$reconfigure" ] || { [ -d "$journal" ] && [ ! -f "$journal/marked" ]; } || check_conf_is_loaded
stop_if_harmful
rm -f "$journal/marked"
printf '%s\n' "$later" | while read -r file; do rm -f "$file"; done

if [ $ROUTES = 1 ]; then
  if [ -n "$goes_back" ]; then
    cat "$replaced" > "$ours"
    reload
  elif grep -qs ' -- queuetune$' "$script"; then
    if [ -n "$own" ] && [ "$own" = "$(cat "$saved" 2> /dev/null)" ]; then
      cat "$saved" > "$script"
    else
      printf '%s\n' "${own:-$EMPTY_RULES}" > "$script"
    fi
    reload
  fi
  jobs=$(squeue -a -h -O 'JobID:|,admin_comment:')
  printf '%s\n' "$jobs" | sed -n 's/^\([0-9]*\)|\(.*\)queuetune:base=\(-\{0,1\}[0-9]*\):gpus=[0-9]*\(.*\)/\1|\3|\2\4/p' |
    while IFS='|' read -r job base comment; do
      scontrol update job="$job" SiteFactor="$base" AdminComment="${comment% }" ||
        echo "Job $job keeps its points. It may have just ended." >&2
    done
fi

[ -z "$drop_lua" ] || unmark lua
if [ -d "$journal" ]; then
  release_licences
  unmark "$ID"
  write_accounting before
fi
[ -z "$reconfigure" ] || scontrol reconfigure
if [ -d "$journal" ]; then
  left=$(settle before)
  [ -z "$left" ] || printf '%s\n' "$left" "Set that back by hand, where it is kept." >&2
  [ -z "$left" ] || [ -n "$force" ] || exit 1
  forget
fi

if [ -n "$goes_back" ]; then
  echo "The queues from before this change are in force again."
elif [ $ROUTES = 1 ]; then
  rm -f "$ours" "$saved"
  if [ -z "$own" ] && grep -qs ' -- queuetune$' "$script"; then
    config=$(scontrol show config)
    case "$(setting JobSubmitPlugins)" in
      *lua*) echo "$script stays, with no rules, since your JobSubmitPlugins needs one." ;;
      *) rm -f "$script" ;;
    esac
  fi
fi
echo "Removed."
