undo_first() { harm "A later change has $1. Undo it first: sh $(dirname "$2")/uninstall.sh"; }

# A script that cannot route the jobs in the queue lends its queues to ours, until that is done.
with_replaced_queues() {
  { sed '/^}/q' "$replaced"; echo "-- In place of \"$ID\"."; sed '1,/^}/d' "$ours"; } |
    with_lines - "local EXPORT = \"$ID-undone\"
$(grep -E '^local (GRES|PARTITIONS|ALWAYS_WHOLE_NODES|SCALE) = ' "$replaced")"
}

if [ -d "$journal" ]; then
  cut -d'|' -f2-7 "$journal/edits" > "$journal/settings"
  for other in "$folder"/queuetune-undo/*/edits; do
    [ -n "$(find "${other%edits}files" -newer "$journal/files")" ] || continue
    mark=$(basename "$(dirname "$other")")
    if cut -d'|' -f2-7 "$other" | grep -qxFf "$journal/settings" || our_lines | grep -Eq "^#queuetune (restart-)?$mark was: "; then
      undo_first "set some of the same settings" "$other"
    fi
  done
  rm "$journal/settings"
else
  for other in "$folder"/queuetune-undo/*/uninstall.sh; do
    [ ! -f "$other" ] || echo "Another change is installed, and stays. Its undo is: sh $other" >&2
  done
fi
case "$own" in
  *"EXPORT = \"$ID\""*) stop "$script holds this export's script, which install.sh did not put there. Take that out first." ;;
esac
later=$(grep -ls "\"$ID\"" "$folder"/queuetune-undo/*/replaced.lua || true)
[ -z "$later" ] || undo_first "replaced these queues" "$later"
# The queues that this change replaced come back, unless others have taken its place.
goes_back=""
if [ -f "$replaced" ] && { grep -qs "\"$ID\"" "$ours" || cmp -s "$replaced" "$ours"; }; then
  goes_back=yes
elif [ $ROUTES = 1 ] && [ -z "$force" ] && grep -qs '^local TRIAL = ' "$ours" && ! grep -q "\"$ID\"" "$ours"; then
  echo "The queues in $ours are those of another export, and stay. --force removes them." >&2
  ROUTES=0
fi
# Rules that you have added since still need Lua.
drop_lua=""
[ $ROUTES = 0 ] || [ -n "$goes_back" ] || [ "$own" != "$(rules_in "$saved")" ] || drop_lua=$(marked_lines lua)
reconfigure=$drop_lua$(grep -Es '^edit\|(conf|partition)\|' "$journal/edits" || true)
# After a run that was cut short, or before a restart that is due, the edits that are not loaded are its own.
[ -z "$reconfigure" ] && [ ! -f "$journal/boot" ] || restart_is_due || { [ -d "$journal" ] && [ ! -f "$journal/marked" ]; } ||
  check_conf_is_loaded
stop_if_harmful

# What the site has changed since is no longer ours to take back.
if [ -d "$journal" ] && [ -z "$force" ]; then
  now=$(live) || fail "Slurm does not answer. Nothing was changed."
  differing before,after | sed 's/$/ It was changed since the install, and stays./'
  printf '%s\n' "$now" | cat - "$journal/edits" | with_live "$COMPARE" -v expected=before,after -v others=1 > "$journal/still"
  mv "$journal/still" "$journal/edits"
  [ ! -f "$journal/marked" ] || for mark in "$ID" "restart-$ID"; do keep_lines "$mark" "$journal/marked"; done
fi
rm -f "$journal/marked"
printf '%s\n' "$later" | while read -r file; do rm -f "$file"; done

unfinished=""
if [ $ROUTES = 1 ]; then
  if [ -n "$goes_back" ]; then
    if grep -q '^local ROUTE = ' "$replaced" || cmp -s "$replaced" "$ours"; then
      cat "$replaced" > "$ours"
    else
      text=$(with_replaced_queues)
      printf '%s\n' "$text" > "$ours"
    fi
    add_points_given
  elif grep -qs ' -- queuetune[[:space:]]*$' "$script"; then
    if [ -n "$own" ] && [ "$own" = "$(rules_in "$saved")" ] && [ -z "$drop_lua" ]; then
      cat "$saved" > "$script"
    elif [ -n "$drop_lua" ]; then
      # A script that was not in use may be broken, so it comes back only once Lua is off.
      printf '%s\n' "$EMPTY_RULES" > "$script"
    else
      printf '%s\n' "${own:-$EMPTY_RULES}" > "$script"
    fi
  fi
  [ ! -f "$script" ] || reload
  ! runs "$ID" || fail "slurmctld still routes jobs, since it cannot load $script. Its log says why. Mend that, and run this again."
  unroute_queue || unfinished=yes
fi

if [ $POOL = 1 ]; then
  [ -z "$goes_back" ] || restore_qos < "$journal/qos"
  # Another export's script may give some of the same QOS, and so may one that was put in by hand.
  others=$([ $ROUTES = 1 ] && [ -z "$goes_back" ] || ! grep -qs '^local TRIAL = false' "$ours" || cat "$ours")
  existing=$(our_qos)
  retire_qos $(printf '%s\n' "$existing" | while IFS='|' read -r name _; do
    case "$others$own" in
      *"name = \"$name\""*) [ -n "$goes_back" ] || echo "The QOS $name stays, since a script still gives it to jobs." >&2 ;;
      *) echo "$name" ;;
    esac
  done) || unfinished=yes
fi

if [ -n "$drop_lua" ]; then
  plugins=$(setting JobSubmitPlugins | tr , '\n' | grep -vx -e lua -e '(null)' | paste -sd, -)
  if [ "$plugins" = "$(marked_lines lua | sed -n 's/^#queuetune lua was: [^=]*=[[:space:]]*\([^[:space:]#]*\).*/\1/p')" ]; then
    unmark lua
  else
    set_line lua "" JobSubmitPlugins "$plugins"
    keep_lines lua
  fi
fi
if restart_is_due; then unmark "restart-$ID"; rm "$journal/boot"; fi
if [ -d "$journal" ]; then
  unmark "$ID"
  write_accounting before
fi
[ -z "$reconfigure" ] || scontrol reconfigure
if [ -d "$journal" ] && [ -n "$(settle before)" ]; then
  # Our value is in a line that the site has edited, or written anew. Only that value is taken out.
  now=$(live)
  rows=$(awk -F'|' -v OFS='|' '$2 == "conf" || $2 == "partition" { print "set", $2, $3, $4, $6, $7, $9, $8, "", "ours" }' "$journal/edits")
  lines=$(lines_of line "$(printf '%s\n' "$now" "$rows" | with_live "$PLANNER")")
  set_lines "$ID" "$lines"
  keep_lines "$ID"
  [ -z "$lines" ] || scontrol reconfigure
  left=$(settle before)
  [ -z "$left" ] || printf '%s\n' "$left" "Set that back by hand, where it is kept." >&2
  [ -z "$left" ] || [ -n "$force" ] || exit 1
fi

if [ -n "$goes_back" ]; then
  route_queue || unfinished=yes
  [ -n "$unfinished" ] || cmp -s "$replaced" "$ours" || { cat "$replaced" > "$ours"; reload; }
  echo "The queues from before this change are in force again."
elif [ $ROUTES = 1 ]; then
  if [ -z "$(rules_in "$script")" ] && grep -qs ' -- queuetune$' "$script"; then
    config=$(scontrol show config)
    case "$([ -f "$saved" ] && echo saved || setting JobSubmitPlugins)" in
      saved) cat "$saved" > "$script" ;;
      *lua*) echo "$script stays, with no rules, since your JobSubmitPlugins needs one." ;;
      *) rm -f "$script" ;;
    esac
  fi
  rm -f "$ours" "$saved"
fi
restart_left=""
if [ -f "$journal/boot" ]; then
  unmark "restart-$ID"
  if [ -n "$RESTART" ]; then restart; else restart_left=yes; fi
fi
[ -z "$unfinished" ] || fail "The change is out, but Slurm would not put some jobs back as they were. Run this again."
forget
echo "Removed."
[ -z "$reconfigure$restart_left" ] || echo "slurm.conf has changed. Take the lines marked #queuetune out wherever else it is kept."
[ -z "$restart_left" ] || echo "Now restart slurmctld: the old settings that take a restart are not in force until then."
