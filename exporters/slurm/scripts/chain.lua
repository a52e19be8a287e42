-- This is loaded after the site's own script, and runs after its rules.
local site_submit, site_modify = slurm_job_submit, slurm_job_modify
-- install.sh asks with a job of this name whether slurmctld has loaded the script.
local EXPORT = "@ID@"
-- And with an edit to this AdminComment, it has a job routed that is in the queue already.
local ROUTE = "^queuetune:route:tasks=(%d*):whole=(%d)$"

function slurm_job_submit(job, partitions, uid)
  if job.name == EXPORT then return refuse("queuetune is loaded") end
  if job.name == STATUS then return refuse(status()) end
  local verdict = site_submit and site_submit(job, partitions, uid) or slurm.SUCCESS
  return verdict == slurm.SUCCESS and on_submit(job, partitions) or verdict
end

function slurm_job_modify(change, job, partitions, uid)
  local tasks, whole = (change.admin_comment or ""):match(ROUTE)
  if tasks then
    if not is_operator(uid) then return refuse("Only an operator may have a job routed.") end
    change.admin_comment = ""
    if not TRIAL then on_route(change, as_request(job, tonumber(tasks), whole == "1"), partitions) end
    return slurm.SUCCESS
  end
  local verdict = site_modify and site_modify(change, job, partitions, uid) or slurm.SUCCESS
  return verdict == slurm.SUCCESS and on_modify(change, job, partitions, uid) or verdict
end
