kubectl delete mutatingwebhookconfigurations -l "$OURS"

# Each line of the argument is one reason to leave the rest in place. It may be empty.
stay_for() {
  [ -n "$1" ] || return 0
  echo "$1" | sed 's/^/- /' >&2
  [ -z "$force" ] || return 0
  echo "Routing has stopped, and the rest stays. Run this again when that is over, or with --force." >&2
  exit 1
}
