cluster=$(setting ClusterName)

# sacctmgr fails when there is nothing to change.
change() {
  said=$(sacctmgr -i "$@" 2>&1) || case "$said" in
    *"Nothing modified"* | *"Nothing deleted"*) ;;
    *) echo "$said" >&2; exit 1 ;;
  esac
}

# A user with a QOS list of their own does not inherit their account's.
change_lists() {
  change modify account where cluster="$cluster" set "$1"
  sacctmgr -nP show assoc cluster="$cluster" format=user | sort -u | xargs -n 100 |
    tr ' ' , | while read -r users; do
    change modify user where user="$users" cluster="$cluster" set "$1"
  done
}
