ID=@ID@ ROUTES=@ROUTES@ LICENCES=@LICENCES@
journal="$folder/queuetune-undo/$ID"
ours="$folder/queuetune.lua"
replaced="$journal/replaced.lua"
own=$([ ! -f "$script" ] || sed '/ -- queuetune$/d' "$script")
READ_LIVE=@READ_LIVE@
COMPARE=@COMPARE@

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

check_conf_is_loaded() {
  case "$(setting HASH_VAL)" in
    Different*) harm "slurm.conf has edits that slurmctld has not loaded, and they would take effect too. First run: scontrol reconfigure" ;;
  esac
}

stop() {
  printf '%s\n' "$1" | sed 's/^/- /' >&2
  echo "Nothing was changed." >&2
  exit 1
}
