-- Each GPU job gets its queue's QOS.
local PREFIX = "@PREFIX@-"

-- True also for the QOS of an earlier export, and for a list that has one, as Slurm 24.11 allows.
local function names_ours(list)
  for qos in string.gmatch((list or ""):lower(), "[^,%s]+") do
    if qos:sub(1, #PREFIX) == PREFIX and qos:find("^%d", #PREFIX + 1) then return true end
  end
  return false
end

local function all_allow(partitions, qos)
  for _, partition in ipairs(partitions) do
    local allowed = partition.allow_qos
    if allowed and allowed ~= "" and allowed:upper() ~= "ALL"
        and not ("," .. allowed .. ","):find("," .. qos .. ",", 1, true) then
      return false
    end
  end
  return true
end

local function qos_for(job, partitions)
  partitions = routed_partitions(job.partition, partitions)
  local queue, gpus = place(job, partitions, false, {denies = true})
  if queue and (TRIAL or all_allow(partitions, queue.name)) then return queue, gpus end
end

-- A job that asks for one of the site's own QOS keeps it.
local function on_submit(job, partitions)
  if job.qos ~= nil and job.qos ~= "" and not names_ours(job.qos) then return slurm.SUCCESS end
  local queue, gpus = qos_for(job, partitions)
  if TRIAL then return queue and log_trial(job, gpus, "the QOS " .. queue.name) or slurm.SUCCESS end
  if queue then
    job.qos = queue.name
  elseif names_ours(job.qos) then
    return refuse("This QOS is for GPU jobs, which get it by their size. Leave out --qos.")
  end
  return slurm.SUCCESS
end

-- A job from before the install that is wider than its queue's cap would never start there.
local function on_route(change, job, partitions)
  local queue, gpus = qos_for(job, partitions)
  if queue and gpus <= (queue.cap or math.huge) then change.qos = queue.name end
end

-- Otherwise a job could enter a queue as a small one and then grow, or just name the queue.
local function on_modify(change, job, _, uid)
  if is_operator(uid) or TRIAL then return slurm.SUCCESS end
  if names_ours(change.qos) then
    return refuse("This QOS is given by a job's size. Submit the job again.")
  end
  if (change.qos == nil or change.qos == "") and names_ours(job.qos) and waits(job)
      and (change.tres_per_job or change.tres_per_node or reshapes(change)) then
    return refuse("This job's QOS follows from its size. To resize it, submit it again.")
  end
  return slurm.SUCCESS
end
