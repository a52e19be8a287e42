#!/bin/sh
# @HEADING@
# It stops, with the reasons, before it does harm. With --force it goes on all the same.
set -eu
cd "$(dirname "$0")"
case "${1:-}" in
  "" | --force) force=${1:-} ;;
  *) echo "Usage: sh $0 [--force]" >&2; exit 2 ;;
esac
harms=""

# Each line of the argument is one reason to stop. It may be empty.
harm() {
  [ -z "$1" ] || harms="$harms$1
"
}

stop_if_harmful() {
  [ -n "$harms" ] || return 0
  printf '%s' "$harms" | sort -u | sed 's/^/- /' >&2
  [ -z "$force" ] || return 0
  echo "Nothing was changed. Mend these, or accept them with --force." >&2
  exit 1
}
