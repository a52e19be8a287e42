SET_LINE=@SET_LINE@

# The line goes last, but above a final `return`.
hooked=$(printf '%s\n' "${own:-$EMPTY_RULES}" | HOOK="dofile([[$ours]]) -- queuetune" awk '
  { line[NR] = $0 }
  in_comment || /^[ \t]*--\[=*\[/ { in_comment = $0 !~ /\]=*\]/; next }
  !/^[ \t\r]*(--.*)?$/ { last = NR }
  END {
    above = line[last] ~ /^[ \t]*return/ && line[last] !~ /[ \t;)]end[ \t\r]*$/ ? last : 0
    for (n = 1; n <= NR; n++) { if (n == above) print ENVIRON["HOOK"]; print line[n] }
    if (!above) print ENVIRON["HOOK"]
  }')

set_line() {
  export MARK="$1" PARTITION="$2" KEY="$3" VALUE="$4"
  conf_files | while read -r each; do rewrite "$each" awk "$SET_LINE" || exit; done
  [ -n "$PARTITION" ] || [ -z "$VALUE" ] || marked_lines "$MARK" | grep -v '^#' | grep -qi "$KEY=" ||
    rewrite "$conf" awk 'BEGIN { print ENVIRON["KEY"] "=" ENVIRON["VALUE"] " #queuetune " ENVIRON["MARK"] } 1'
}

fail() { printf '%s\n' "$1" >&2; exit 1; }

roll_back() {
  trap '' HUP INT PIPE TERM
  set +e
  number=0
  while read -r file; do
    copy="$journal/$((number += 1))-$(basename "$file")"
    if [ ! -f "$copy" ]; then rm -f "$file"; elif ! cmp -s "$copy" "$file"; then cat "$copy" > "$file"; fi
  done < "$journal/files"
  [ $ROUTES = 0 ] || [ ! -f "$script" ] || reload
  release_licences
  [ -z "$lines$new_plugins" ] || scontrol reconfigure
  write_accounting before
  left=$(settle before)
  [ -z "$left" ] || fail "$left
The install failed, and so did taking it back. Once Slurm answers, run: sh uninstall.sh"
  forget
  fail "The install failed, and was taken back. Everything is as it was."
}

# All that the undo needs is on disk before anything changes.
mkdir -p "$folder/queuetune-undo"
mkdir "$journal"
trap forget EXIT
trap 'exit 1' HUP INT PIPE TERM
printf '%s\n' "$plan" | sed -n '/^edit|/p' > "$journal/edits"
{ conf_files; [ $ROUTES = 0 ] || printf '%s\n' "$script" "$ours" "$saved"; } > "$journal/files"
number=0
while read -r file; do
  copy="$journal/$((number += 1))-$(basename "$file")"
  [ ! -f "$file" ] || cp -p "$file" "$copy"
done < "$journal/files"
cp uninstall.sh "$journal"
since=""
if grep -qs "\"$ID\"" "$ours"; then
  since=$(sed -n 's/^local SINCE = //p' "$ours")
elif [ @REPLACES@ = 1 ] && grep -qs '^local TRIAL = false' "$ours"; then
  cp -p "$ours" "$replaced"
fi
trap roll_back EXIT

write_accounting after
if [ $ROUTES = 1 ]; then
  if [ ! -f "$script" ]; then printf '%s\n' "$EMPTY_RULES" > "$script"
  elif [ ! -f "$ours" ]; then cp -p "$script" "$saved"
  fi
fi
printf '%s\n' "$lines" | while IFS='|' read -r partition key value; do
  [ -z "$key" ] || set_line "$ID" "$partition" "$key" "$value"
done
# Under a mark of its own, since later queues take it over.
[ -z "$new_plugins" ] || set_line lua "" JobSubmitPlugins "$new_plugins"
[ -z "$lines$new_plugins" ] || scontrol reconfigure
left=$(settle after)
[ -z "$left" ] || fail "$left"

if [ $ROUTES = 1 ]; then
  scale=$(lines_of scale "$plan")
  sed -e "s|^local SCALE = 1$|local SCALE = ${scale:-1}|" \
    -e "s|^local SINCE = 0$|local SINCE = ${since:-$(date +%s)}|" job_submit.lua > "$ours"
  printf '%s\n' "$hooked" > "$script"
  reload
  # slurmctld passes over a broken script until its next start, which then fails. This submits no job.
  answer=$(sbatch --test-only --job-name="$ID" --time=1 --wrap=true 2>&1) || true
  case "$answer" in
    *"queuetune is loaded"*) ;;
    *) fail "slurmctld did not run the new script; its log says why. End $script with a plain \`end\` or a line of \`return\`. sbatch said: $answer" ;;
  esac
fi

marked_lines "$ID" > "$journal/marked"
trap - EXIT
# A waiting job that needs more licences than a share now has would never start.
[ ! -f "$replaced" ] || release_licences
[ -s "$journal/edits" ] || [ -f "$replaced" ] || forget
echo "Installed."
[ -z "$lines$new_plugins" ] || echo "slurm.conf has changed. Copy its lines marked #queuetune to wherever else it is kept."
