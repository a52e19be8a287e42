-- At the end of a site's own script, this runs after the site's rules.
local site_submit, site_modify = slurm_job_submit, slurm_job_modify
-- install.sh asks with a job of this name whether slurmctld has loaded the script.
local EXPORT = "@ID@"

function slurm_job_submit(job, partitions, uid)
  if job.name == EXPORT then return refuse("queuetune is loaded") end
  if job.name == STATUS then return refuse(status()) end
  local verdict = site_submit and site_submit(job, partitions, uid) or slurm.SUCCESS
  return verdict == slurm.SUCCESS and on_submit(job, partitions) or verdict
end

function slurm_job_modify(change, job, partitions, uid)
  local verdict = site_modify and site_modify(change, job, partitions, uid) or slurm.SUCCESS
  return verdict == slurm.SUCCESS and on_modify(change, job, partitions, uid) or verdict
end
