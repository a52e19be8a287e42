[ -w "$folder" ] && [ -f "$conf" ] || fail "Run this as root on the controller."
umask 022
SET_LINE=@SET_LINE@
KEEP_LINES=@KEEP_LINES@

# Gives the journal's QOS and associations their values from `before` or `after`.
write_accounting() {
  side=$1
  while IFS='|' read -r _ kind name user partition field entry value after; do
    [ "$side" = before ] || value=$after
    case "$kind:$user" in
      qos:) set -- qos where name="$name" ;;
      assoc:) set -- account where name="$name" cluster="$cluster" ;;
      assoc:*) set -- user where name="$user" account="$name" cluster="$cluster" partition="${partition:-\"\"}" ;;
      *) continue ;;
    esac
    change modify "$@" set "$field=$entry${value:--1}" || [ "$side" = before ] || return
  done < "$journal/edits"
}

# Passes a file through a command. It is written in place, to keep its links, owner and mode.
rewrite() {
  file=$1; shift
  text=$("$@" < "$file" && echo .) || return
  text=${text%.}
  [ -z "$(tail -c 1 "$file")" ] || text=${text%?}
  printf %s "$text" | cmp -s - "$file" || printf %s "$text" > "$file"
}

# Arguments: the mark, a partition or nothing, the key and the value.
set_line() {
  export MARK="$1" PARTITION="$2" KEY="$3" VALUE="$4"
  conf_files | while read -r each; do rewrite "$each" awk "$SET_LINE" || exit; done
  [ -n "$PARTITION" ] || [ -z "$VALUE" ] || marked_lines "$MARK" | grep -v '^#' | grep -qi "$KEY *=" ||
    rewrite "$conf" awk 'BEGIN { print ENVIRON["KEY"] "=" ENVIRON["VALUE"] " #queuetune " ENVIRON["MARK"] } 1'
}

# Arguments: the mark, and lines of PARTITION|KEY|VALUE.
set_lines() {
  printf '%s\n' "$2" | while IFS='|' read -r partition key value; do
    [ -z "$key" ] || set_line "$1" "$partition" "$key" "$value"
  done
}

# Makes the lines with a mark the site's own, but for those that are in the given file.
keep_lines() {
  export MARK="$1" OURS="${2:-/dev/null}"
  conf_files | while read -r each; do
    ! grep -q "#queuetune $MARK" "$each" || rewrite "$each" awk "$KEEP_LINES" || exit
  done
}

# Takes back the lines of slurm.conf that have this mark.
unmark() {
  conf_files | while read -r each; do
    ! grep -q "#queuetune $1" "$each" || rewrite "$each" awk -v mark="#queuetune $1" '
      index($0, mark " was: ") == 1 { print substr($0, length(mark " was: ") + 1); next }
      /^#queuetune / || !index($0, mark)' || exit
  done
}

# slurmctld may be away for a moment while it loads its configuration. Prints what still differs.
settle() {
  for _ in 1 2 3 4 5; do
    left=$(differing "$1")
    [ -n "$left" ] || return 0
    sleep 1
  done
  printf '%s\n' "$left"
}

# From Slurm 23.11, reconfiguring is a restart. Before, one that systemd cannot make is left to you.
if [ $POOL = 0 ] || [ "$version" -ge 2311 ]; then RESTART="scontrol reconfigure"
elif under_systemd; then RESTART="systemctl restart slurmctld"
else RESTART=""
fi
restart() {
  echo "Restarting slurmctld. Running jobs go on."
  $RESTART || return
  tries=0
  until scontrol show config > /dev/null 2>&1; do
    [ $((tries += 1)) -le 30 ] || { echo "slurmctld has not come back. Its log says why." >&2; return 1; }
    echo "Waiting for slurmctld."
    sleep 2
  done
}

forget() {
  rm -rf "$journal" "$draft"
  rmdir "$folder/queuetune-undo" 2> /dev/null || true
}
