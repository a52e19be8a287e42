# The line goes first, where no script can make it invalid. It runs the rest of the file and then
# ours, whose failure must never keep slurmctld from starting.
HOOK="if not QUEUETUNE then QUEUETUNE = true local own = dofile([[$script]]) local ran, why = pcall(dofile, [[$ours]])"
HOOK="$HOOK if not ran then slurm.log_info('%s', 'queuetune.lua was not loaded: ' .. why) end return own end -- queuetune"
hooked=$(printf '%s\n' "${own:-$EMPTY_RULES}" | HOOK=$HOOK awk '
  NR == 1 { print /^#/ ? $0 "\n" ENVIRON["HOOK"] : ENVIRON["HOOK"] "\n" $0; next } 1')

finish() {
  unrouted="The change is installed, but not all jobs in the queue were routed, so new ones may pass them. Run this again."
  if [ $ROUTES = 1 ]; then
    trap 'fail "$unrouted"' HUP INT TERM
    [ ! -f "$stale" ] || unroute_queue || true
    route_queue && [ ! -f "$stale" ] || fail "$unrouted"
  fi
  ! restart_is_due || echo "Now restart slurmctld: the new settings that take a restart are not in force until then."
}

roll_back() {
  trap '' HUP INT PIPE TERM
  set +e
  ran=""
  [ $ROUTES = 0 ] || [ -n "$since" ] || ! runs "$ID" || ran=yes
  number=0
  while read -r file; do
    copy="$journal/$((number += 1))-$(basename "$file")"
    if [ -f "$copy" ]; then cmp -s "$copy" "$file" || cat "$copy" > "$file"
    elif [ "$file" = "$script" ]; then printf '%s\n' "$EMPTY_RULES" > "$file"; made=$file
    else rm -f "$file"
    fi
  done < "$journal/files"
  [ ! -f "$journal/boot" ] || [ -z "$RESTART" ] || restart
  [ $ROUTES = 0 ] || { reload; runs "$ID"; }
  [ -z "$ran" ] || unroute_queue
  [ -z "$lines$new_plugins" ] || scontrol reconfigure
  rm -f "${made:-}"
  write_accounting before
  if [ $POOL = 1 ]; then
    restore_qos < "$journal/qos"
    retire_qos $(our_qos | grep -vxFf "$journal/qos" | cut -d'|' -f1)
  fi
  [ -z "$ran" ] || route_queue
  left=$(settle before)
  [ -z "$left" ] || fail "$left
The install failed, and so did taking it back. Once Slurm answers, run: sh uninstall.sh"
  forget
  fail "The install failed, and was taken back. Everything is as it was."
}

# A second run takes in the limits, operators and users that are new since the first.
if [ -d "$journal" ]; then
  [ $POOL = 0 ] || change_lists "QOS+=$NAMES"
  if [ $ROUTES = 1 ]; then
    text=$(with_lines "$ours" "$(lines_of lua "$limits")")
    [ "$text" = "$(cat "$ours")" ] || { printf '%s\n' "$text" > "$ours"; reload; }
  fi
  finish
  exit
fi

# All that the undo needs is on disk before anything changes.
mkdir -p "$folder/queuetune-undo"
trap forget EXIT
trap 'exit 1' HUP INT PIPE TERM
rm -rf "$draft"
mkdir "$draft"
printf '%s\n' "$plan" | sed -n '/^edit|/p' > "$draft/edits"
{ conf_files; [ $ROUTES = 0 ] || printf '%s\n' "$script" "$ours" "$saved"; } > "$draft/files"
number=0
while read -r file; do
  copy="$draft/$((number += 1))-$(basename "$file")"
  [ ! -f "$file" ] || cp -p "$file" "$copy"
done < "$draft/files"
[ $POOL = 0 ] || our_qos > "$draft/qos"
cp uninstall.sh "$draft"
since="" earlier_points=$given
if grep -qs "\"$ID\"" "$ours"; then
  since=$(sed -n 's/^local SINCE = //p' "$ours")
elif [ $ROUTES = 1 ] && [ @REPLACES@ = 1 ] && grep -qs '^local TRIAL = false' "$ours"; then
  cp -p "$ours" "$draft/replaced.lua"
fi
mv "$draft" "$journal"
trap roll_back EXIT

write_accounting after
[ $POOL = 0 ] || create_qos
if [ $ROUTES = 1 ]; then
  [ ! -f "$script" ] || [ -f "$ours" ] || [ -f "$saved" ] || cp -p "$script" "$saved"
  # A script that is not in use today may be broken, and switching Lua on with it would stop slurmctld.
  [ -f "$script" ] && [ -z "$new_plugins" ] || printf '%s\n' "$EMPTY_RULES" > "$script"
fi
set_lines "$ID" "$lines"
# Under a mark of its own, since later queues take it over.
[ -z "$new_plugins" ] || set_line lua "" JobSubmitPlugins "$new_plugins"
[ -z "$lines$new_plugins" ] || scontrol reconfigure
left=$(settle after)
[ -z "$left" ] || fail "$left"

if [ $ROUTES = 1 ]; then
  scale=$(lines_of scale "$plan")
  with_lines job_submit.lua "local SCALE = ${scale:-1}
local SINCE = ${since:-$(date +%s)}
$(lines_of lua "$limits")" > "$ours"
  add_points_given
  printf '%s\n' "$hooked" > "$script"
  reload
  runs "$ID" || fail "The new script did not answer a test submission. If slurmctld could not load it, its log says why.
A cli_filter or an earlier plugin may also have refused the test. sbatch said: $answer"
fi

if [ -n "$at_restart" ]; then
  setting BOOT_TIME > "$journal/boot"
  set_lines "restart-$ID" "$at_restart"
  [ -z "$RESTART" ] || { restart; echo made > "$journal/boot"; }
fi

our_lines > "$journal/marked"
# The jobs of the queues that were replaced start afresh.
[ @SETS_POINTS@ = 0 ] || { [ -n "$since" ] && [ "$earlier_points" = "$(points_given)" ]; } || printf %s "$earlier_points" > "$stale"
trap - EXIT
[ -s "$journal/edits" ] || [ -f "$replaced" ] || [ $POOL = 1 ] || forget
echo "Installed."
[ -z "$lines$at_restart$new_plugins" ] || echo "slurm.conf has changed. Copy its lines marked #queuetune to wherever else it is kept."
finish
