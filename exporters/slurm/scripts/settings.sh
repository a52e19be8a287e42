config=$(scontrol show config)
setting() { printf '%s\n' "$config" | sed -n "s/^$1 *= *//p"; }
folder=$(dirname "$(setting SLURM_CONF)")
script="$folder/job_submit.lua"
saved="$folder/job_submit.lua.before-queuetune"

# Slurm loads the script again when its time of change is a later second.
reload() { sleep 1; touch "$script"; }
