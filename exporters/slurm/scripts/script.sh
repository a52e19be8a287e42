# slurmctld cannot start without a script that has these.
EMPTY_RULES='function slurm_job_submit() return slurm.SUCCESS end -- queuetune
function slurm_job_modify() return slurm.SUCCESS end -- queuetune'

# Prints a script with these lines of `local NAME = …` in place of its own.
with_lines() {
  { printf '%s\n' "$2" | sed 's/^/new /'; cat "$1"; } |
    awk '$1 == "new" && !begun { new[$3] = substr($0, 5); next } { begun = 1; print /^local / && $2 in new ? new[$2] : $0 }'
}

# Slurm loads the script again when its time of change is a later second.
reload() { sleep 1; touch "$script"; }

# Whether slurmctld runs the script of the export with this id. It loads the file when it is asked,
# and passes over a broken one until its next start, which then fails. This submits no job.
runs() {
  answer=$(sbatch --test-only --job-name="$1" --time=1 --wrap=true 2>&1 < /dev/null) || true
  case "$answer" in *"queuetune is loaded"*) ;; *) return 1 ;; esac
}
