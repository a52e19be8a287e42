# Each change: the object, the flavour or =resource, the field, what its absence means, the site's
# value, the new one, and the annotation that keeps what the undo needs.
cat > "$scratch/changes" <<'CHANGES'
@CHANGES@
CHANGES
GPU="@GPU@" GROUP=@GROUP@
objects=$(awk '!seen[$1]++ { print $1 }' "$scratch/changes")
on_nodes=""

# From Kind/name, as kubectl takes it.
in_full() { echo "${1%%/*}.$GROUP/${1#*/}"; }

# Arguments: apply or undo, the object, a file that holds it, and --force or nothing.
write_plan() {
  LC_ALL=C awk -v way="$1" -v object="$2" -v force="$4" -v gpu="$GPU" -v on_nodes="$on_nodes" \
    -v changes="$scratch/changes" -f "$scratch/writer.awk" "$scratch/changes" "$3"
}

# Arguments: apply or undo, the object, and --force or nothing.
plan() {
  mkdir -p "$scratch/$2" &&
    kubectl get "$(in_full "$2")" --ignore-not-found -o json > "$scratch/$2/live" &&
    write_plan "$1" "$2" "$scratch/$2/live" "$3" > "$scratch/$2/plan"
}

# Arguments: say, stop or patch, and the objects whose plans are read.
planned() {
  word=$1; shift
  for planned_object; do sed -n "s/^$word //p" "$scratch/$planned_object/plan"; done
}

# Arguments: the object, and more for kubectl. It leaves the object as the server then has it.
send() {
  sent=$1; shift
  patch=$(planned patch "$sent")
  [ -n "$patch" ] || { cp "$scratch/$sent/live" "$scratch/$sent/result"; return; }
  kubectl patch "$(in_full "$sent")" --type json -p "$patch" -o json "$@" > "$scratch/$sent/result" ||
    { echo "$sent was not patched: the server refused, or it was edited just now." >&2; return 1; }
}

unchanged() { echo "Nothing was changed. $1" >&2; exit 1; }

# A server-side dry run, which the scheduler's webhooks see too.
try_patches() {
  for object in $objects; do
    send "$object" --dry-run=server || unchanged "That was a dry run."
    # An old definition drops a field that it does not know, and a webhook may rewrite one.
    if write_plan apply "$object" "$scratch/$object/result" "" | grep -Eq '^(stop|patch) '; then
      unchanged "In a dry run, the server did not keep the new values of $object."
    fi
  done
  echo "The server accepts the patches in a dry run."
}
