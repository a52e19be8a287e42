# A login's own defaults would hide jobs, or choose another cluster.
unset SLURM_CLUSTERS SBATCH_CLUSTERS SINFO_PARTITION
unset SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_STATES SQUEUE_USERS
export SLURM_TIME_FORMAT=%s
fail() { printf '%s\n' "$1" >&2; exit 1; }
config=$(scontrol show config) || fail "slurmctld does not answer. Nothing was changed."
setting() { printf '%s\n' "$config" | sed -n "s/^$1 *= *//p"; }
cluster=$(setting ClusterName)
version=$(setting SLURM_VERSION | awk -F. '{ n = $1 * 100 + $2 } END { print n + 0 }')
conf=$(setting SLURM_CONF)
folder=$(dirname "$conf")
script="$folder/job_submit.lua"
saved="$folder/job_submit.lua.before-queuetune"

# sacctmgr fails when there is nothing to change.
change() {
  said=$(sacctmgr -i "$@" 2>&1 < /dev/null) || case "$said" in
    *"Nothing modified"* | *"Nothing deleted"*) ;;
    *) echo "$said" >&2; return 1 ;;
  esac
}
