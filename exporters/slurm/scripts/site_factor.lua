-- Each GPU job's queue adds its points to site_factor, and so to the job's priority.
-- This mark in AdminComment, which users cannot set, keeps what an edit and the undo need.
local MARK, MARKED = "queuetune:base=%d:gpus=%d", "queuetune:base=(%-?%d+):gpus=(%d+)"
local MOST_POINTS = 2147483645
-- For a fitted site, install.sh puts the real weights over the fitted ones here.
local SCALE = 1
for _, queue in ipairs(QUEUES) do queue.points = math.floor(queue.points * SCALE + 0.5) end

local function factor_of(request)
  return request.site_factor ~= slurm.NO_VAL and request.site_factor or nil
end

-- A queue's share is a count of licences, and each of its jobs needs one for each GPU.
local SHARES = false
for _, queue in ipairs(QUEUES) do SHARES = SHARES or queue.licences ~= nil end

local function without_ours(licences)
  local others, found = {}, false
  for item in string.gmatch(licences or "", "[^,;]+") do
    local ours = false
    for _, queue in ipairs(QUEUES) do ours = ours or item:lower():find(queue.name, 1, true) end
    if ours then found = true else others[#others + 1] = item end
  end
  return others, found
end

-- Slurm takes licences only from the first part of a heterogeneous job.
local function route(request, job, queue, gpus)
  if queue.licences and gpus <= queue.licences and not later_part(job) then
    local licences = without_ours(job.licenses)
    licences[#licences + 1] = string.format("%s:%d", queue.name, gpus)
    request.licenses = table.concat(licences, ",")
  end
  local base, comment = factor_of(job) or 0, job.admin_comment or ""
  request.site_factor = math.min(base + queue.points, MOST_POINTS)
  request.admin_comment = (comment ~= "" and comment .. " " or "") .. MARK:format(base, gpus)
end

local function on_submit(job, partitions)
  local queue, gpus = place(job, routed_partitions(job.partition, partitions), true)
  if TRIAL then
    return queue and log_trial(job, gpus, string.format("%d points, in %s", queue.points, queue.name))
      or slurm.SUCCESS
  end
  if queue and gpus > (queue.licences or math.huge) then
    return refuse(string.format(
      "Jobs of this size hold at most %d GPUs together, and this one may take %d.", queue.licences, gpus))
  end
  local licences, had_ours = without_ours(job.licenses)
  if had_ours then job.licenses = table.concat(licences, ",") end
  if queue then route(job, job, queue, gpus) end
  return slurm.SUCCESS
end

local function on_route(change, job, partitions)
  local queue, gpus = place(job, routed_partitions(job.partition, partitions), true)
  if queue and not (job.admin_comment or ""):find(MARKED) then route(change, job, queue, gpus) end
end

local function may_grow(change, job, partitions)
  for _, partition in ipairs(change.partition and change.partition ~= job.partition and partitions or {}) do
    if takes_whole_nodes({}, partition) then return true end
  end
  return reshapes(change) or count(change.tres_per_job) > count(job.tres_per_job)
    or count(change.tres_per_node) > count(job.tres_per_node)
end

-- What a job has a right to after an edit. Its record lacks much of its request, so a job that
-- may have grown counts as the largest.
local function points_after(change, job, partitions, gpus)
  partitions = routed_partitions(change.partition or job.partition, partitions)
  if not partitions then return 0 end
  if may_grow(change, job, partitions) then
    local least = math.huge
    for _, queue in ipairs(QUEUES) do least = math.min(least, queue.points) end
    return least
  end
  if change.time_limit == nil or change.time_limit == slurm.NO_VAL then return math.huge end
  return queue_for(gpus, number(change.time_limit)).points
end

local function evades_share(change, job, routed)
  if change.licenses and select(2, without_ours(change.licenses .. "," .. (job.licenses or ""))) then
    return true
  end
  local asked = count(change.tres_per_job) + count(change.tres_per_node) + count(change.tres_per_task)
    + count(change.tres_per_socket) + count(job.tres_per_job) + count(job.tres_per_node)
  return (routed or asked > 0) and waits(job) and (change.partition or may_grow(change, job, {}))
end

-- Slurm uses one request for all tasks of an array, or all parts of a heterogeneous job. It would
-- take a site_factor that was set for the first as the user's own on the next, and deny access.
local function one_of_several(job)
  return job.array_task_cnt or (job.array_task_id or slurm.NO_VAL) ~= slurm.NO_VAL or number(job.het_job_id)
end

-- No edit gains points, or GPUs that a share does not count.
local function on_modify(change, job, partitions, uid)
  if TRIAL then return slurm.SUCCESS end
  local base, gpus = (job.admin_comment or ""):match(MARKED)
  if SHARES and not is_operator(uid) and evades_share(change, job, base) then
    return refuse("This job's share of the GPUs follows from its size. Submit it again instead.")
  end
  if not base then return slurm.SUCCESS end
  local held = math.max(job.site_factor - tonumber(base), 0)
  local kept = math.min(held, points_after(change, job, partitions, tonumber(gpus)))
  -- Slurm sets site_factor last, and not at all if a later field of the edit is refused. So an
  -- edit that is made to fail half way would keep its points.
  if kept < held and waits(job) and not is_operator(uid) and (change.partition or may_grow(change, job, {})) then
    return refuse("This job's priority follows from its size. Submit it again instead.")
  end
  if one_of_several(job) and not is_operator(uid) then return slurm.SUCCESS end
  local own = factor_of(change)
  if own or kept < held then change.site_factor = (own or tonumber(base)) + kept end
  return slurm.SUCCESS
end
