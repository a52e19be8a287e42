ID=@ID@ ROUTES=@ROUTES@ LICENCES=@LICENCES@ POOL=@POOL@
journal="$folder/queuetune-undo/$ID"
ours="$folder/queuetune.lua"
replaced="$journal/replaced.lua"
draft="$folder/queuetune-undo/.$ID"
# A script without our lines, and without a byte order mark.
rules_in() { [ ! -f "$1" ] || sed -e "1s/^$(printf '\357\273\277')//" -e '/ -- queuetune[[:space:]]*$/d' "$1"; }
own=$(rules_in "$script")
# A run may have been cut short while the site's script was set aside.
[ -n "$own" ] || own=$(rules_in "$saved")
READ_LIVE=@READ_LIVE@
COMPARE=@COMPARE@
PLANNER=@PLANNER@

# Each line of a command's output, behind a word that says what it is.
tagged() {
  word=$1; shift
  output=$("$@") || return
  printf '%s\n' "$output" | sed "s/^/$word|/"
}

lines_of() { printf '%s\n' "$2" | sed -n "s/^$1|//p"; }

live() {
  tagged conf scontrol show config && tagged partition scontrol -a -o show partition || return
  [ @ACCOUNTING@ = 1 ] || return 0
  tagged qos sacctmgr -nP show qos format=Name,@QOS_COLUMNS@ &&
    tagged assoc sacctmgr -nP show assoc WOPLimits cluster="$cluster" format=Account,User,Partition,ParentName,@ASSOC_COLUMNS@
}

with_live() {
  program=$1; shift
  awk -v qos_columns=@QOS_COLUMNS@ -v assoc_columns=@ASSOC_COLUMNS@ "$@" "$READ_LIVE
$program"
}

# The journal's settings that do not have their value from `before`, `after` or `before,after`.
differing() {
  now=$(live) || { echo "Slurm does not answer."; return; }
  printf '%s\n' "$now" | cat - "$journal/edits" | with_live "$COMPARE" -v expected="$1"
}

# slurm.conf and all that it includes.
conf_files() {
  printf '%s\n' "${1:-$conf}"
  sed -n 's/^[[:space:]]*[Ii][Nn][Cc][Ll][Uu][Dd][Ee][[:space:]]\{1,\}\([^[:space:]#]*\).*/\1/p' "${1:-$conf}" |
    sed "s/%c/$cluster/g" | while read -r file; do
    case "$file" in /*) conf_files "$file" ;; *) conf_files "$folder/$file" ;; esac
  done
}

marked_lines() { conf_files | while read -r file; do grep -h "#queuetune $1" "$file" || true; done; }

# Settings that take a restart have a mark of their own, since they go in and come out last.
our_lines() { marked_lines "$ID"; marked_lines "restart-$ID"; }

# Whether the install left a restart to the operator, who has yet to make it.
restart_is_due() { [ -f "$journal/boot" ] && [ "$(cat "$journal/boot")" = "$(setting BOOT_TIME)" ]; }

# Only if systemd runs this very controller.
under_systemd() {
  pid=$(systemctl show -p MainPID --value slurmctld 2> /dev/null) &&
    [ "$pid" = "$(cat "$(setting SlurmctldPidFile)" 2> /dev/null)" ]
}

check_conf_is_loaded() {
  case "$(setting HASH_VAL)" in
    Different*) harm "slurm.conf has edits that slurmctld has not loaded, and they would take effect too. First run \`scontrol reconfigure\`, or restart slurmctld." ;;
  esac
}

stop() {
  printf '%s\n' "$1" | sed 's/^/- /' >&2
  echo "Nothing was changed." >&2
  exit 1
}
