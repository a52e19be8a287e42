-- @HEADING@
-- A job joins the first queue whose bounds it meets. Bounds are inclusive.
-- Its size is its GPUs times its time limit, in GPU-seconds.
local QUEUES = {
@QUEUES@
}
local GRES = "@GRES@"
-- If true, nothing is changed, and slurmctld's log says what would have been.
local TRIAL = @TRIAL@
-- Only jobs of these partitions are routed. With none listed, those of any.
local PARTITIONS = {@PARTITIONS@}
-- Each partition's GPU nodes, and the GPUs on the largest. "*" stands for any other partition.
-- Where the site lists none, install.sh puts the live ones here.
local NODES = {@NODES@}
local ALWAYS_WHOLE_NODES = @WHOLE_NODES@
-- The partitions whose jobs take whole nodes. Under select/linear, Slurm's record does not say so.
local EXCLUSIVE = {@EXCLUSIVE@}
-- install.sh puts the live ones in place of the next three.
-- What limits a job that has no --time: MaxWall, and MaxTRESMins for its GPUs, CPUs and nodes.
local QOS_LIMITS = {@QOS_LIMITS@}
-- The same by ACCOUNT, ACCOUNT/USER or ACCOUNT/USER/PARTITION, with the default QOS.
local ACCOUNT_LIMITS = {@ACCOUNT_LIMITS@}
-- SlurmUser and Slurm's operators, by uid.
local OPERATORS = {}

-- Slurm marks an absent or unlimited number with one of the two largest values of its type.
local function number(value, unset)
  if value ~= nil and value > 0 and value < (unset or slurm.NO_VAL) then return value end
end

-- Reads lists of gres:gpu, gres:gpu:2, gres:gpu:a100:2 and, from newer Slurm, gres/gpu=2.
local function count(request)
  local total = 0
  for item in string.gmatch(request or "", "[^,]+") do
    local name, rest = item:gsub("^gres[:/]", ""):match("^([^:=]+)(.*)$")
    if name == GRES then total = total + (tonumber(rest:match("[:=](%d+)$")) or 1) end
  end
  return total
end

-- The partitions that a job names, or the default one. Nil if any is not routed.
local function routed_partitions(names, partitions)
  local found = {}
  for name in string.gmatch(names or "", "[^,]+") do
    found[#found + 1] = (partitions or {})[name] or {name = name}
  end
  for _, partition in pairs(#found == 0 and partitions or {}) do
    if partition.flag_default == 1 then found = {partition} end
  end
  found[1] = found[1] or {name = ""}
  for _, partition in ipairs(found) do
    if next(PARTITIONS) and not PARTITIONS[partition.name] then return nil end
  end
  return found
end

local function takes_whole_nodes(job, partition)
  return ALWAYS_WHOLE_NODES or job.shared == 0 or partition.max_share == 0 or EXCLUSIVE[partition.name]
end

-- Of a range of nodes, `most` counts the upper end.
local function nodes_of(job, partition, most)
  local stated = most and number(job.max_nodes) or number(job.min_nodes)
  if stated then return stated end
  local tasks = number(job.num_tasks) or 1
  local by_tasks = tasks / (number(job.ntasks_per_node, slurm.NO_VAL16) or tasks)
  local cpus, nodes = number(partition.total_cpus), number(partition.total_nodes)
  local by_cpus = cpus and nodes and (number(job.min_cpus) or tasks) * nodes / cpus or 0
  return math.ceil(math.max(by_tasks, by_cpus))
end

local function gpus_asked(job, partition, most)
  local nodes, tasks = nodes_of(job, partition, most), number(job.num_tasks)
  local tasks_per_gpu = number(job.ntasks_per_tres, slurm.NO_VAL16)
  local by_tasks = tasks_per_gpu and tasks and math.ceil(tasks / tasks_per_gpu) or 0
  tasks = tasks or nodes * (number(job.ntasks_per_node, slurm.NO_VAL16) or 1)
  return math.max(
    count(job.tres_per_job),
    count(job.tres_per_node) * nodes,
    count(job.tres_per_socket) * (number(job.sockets_per_node, slurm.NO_VAL16) or 1) * nodes,
    count(job.tres_per_task) * tasks,
    by_tasks)
end

local function gpus_of(job, partition, most)
  local nodes, gpus = nodes_of(job, partition, most), gpus_asked(job, partition, most)
  local own = NODES[partition.name]
  local node = own or NODES["*"]
  if not (node and takes_whole_nodes(job, partition)) then return gpus end
  -- A job that asks for no GPU holds some only where every node has them.
  local all_have_gpus = (own or PARTITIONS[partition.name]) and node.count >= (partition.total_nodes or 0)
  if gpus == 0 and not all_have_gpus then return 0 end
  return math.max(nodes, math.ceil(gpus / node.gpus)) * node.gpus
end

local function queue_for(gpus, minutes)
  for _, queue in ipairs(minutes and QUEUES or {}) do
    if gpus * minutes * 60 <= (queue.max_size or math.huge)
        and minutes * 60 <= (queue.max_time or math.huge)
        and gpus <= (queue.max_gpus or math.huge) then
      return queue
    end
  end
  return QUEUES[#QUEUES]
end

local function association_of(job, partition)
  if not next(ACCOUNT_LIMITS) then return {} end
  local account = (job.account or job.default_account or ""):lower()
  local member = account .. "/" .. (job.user_name or ""):lower()
  return ACCOUNT_LIMITS[member .. "/" .. partition.name:lower()] or ACCOUNT_LIMITS[member]
    or ACCOUNT_LIMITS[account] or {}
end

-- Slurm gives a job without --time its limit only after this script has run. Of each kind of
-- limit, the first that is set holds. MaxTRESMins gives one only under a QOS with DenyOnLimit.
local function default_minutes(job, partition, qos)
  local association = association_of(job, partition)
  if not qos then
    local name = job.qos or job.default_qos or association.qos or "normal"
    qos = QOS_LIMITS[name:lower():match("[^,]*")] or {}
  end
  local first, second = QOS_LIMITS[(partition.qos or ""):lower()] or {}, qos
  if qos.first then first, second = second, first end
  local minutes = number(partition.default_time) or number(partition.max_time) or math.huge
  local held = {wall = 1}
  if first.denies or second.denies then
    held.gpus, held.nodes = gpus_asked(job, partition, false), nodes_of(job, partition, false)
    held.cpus = number(job.min_cpus) or 1
  end
  for kind, amount in pairs(held) do
    local most = first[kind] or second[kind] or association[kind]
    if most and amount > 0 then minutes = math.min(minutes, math.floor(most / amount)) end
  end
  return minutes
end

-- Slurm shows a heterogeneous job's parts one by one, and starts none before the last can. So
-- each counts with those before it, and the last is placed as the whole job.
local gpus_so_far = {}
local function later_part(job) return number(job.het_job_offset) ~= nil end
local function with_earlier_parts(job, gpus)
  local user = job.user_id or 0
  if later_part(job) then gpus = gpus + (gpus_so_far[user] or 0) end
  if later_part(job) or job.het_job_offset == 0 then gpus_so_far[user] = gpus end
  return gpus
end

-- A job's queue and GPUs, by the partition in which it would be largest. Nil if it has none.
-- `qos` has the limits of the QOS that the job is given, if it does not keep its own.
local function place(job, partitions, most, qos)
  local gpus, minutes = 0, 0
  for _, partition in ipairs(partitions or {}) do
    gpus = math.max(gpus, gpus_of(job, partition, most))
  end
  gpus = with_earlier_parts(job, gpus)
  if gpus == 0 or not partitions then return nil end
  for _, partition in ipairs(partitions) do
    local limit = job.time_limit
    if limit == nil or limit == slurm.NO_VAL then limit = default_minutes(job, partition, qos) end
    minutes = math.max(minutes, number(limit) or math.huge)
  end
  return queue_for(gpus, number(minutes)), gpus
end

-- The record of a job in the queue, as a request. install.sh gives what the record lacks.
local function as_request(job, tasks, whole)
  local accounted = ("," .. (job.tres_fmt_req_str or "")):match(",gres/" .. GRES .. "=(%d+)")
  local known = {num_tasks = tasks, shared = whole and 0 or slurm.NO_VAL16}
  known.tres_per_job = accounted and GRES .. ":" .. accounted
  if job.min_nodes == 1 and not number(job.max_nodes) then known.min_nodes = slurm.NO_VAL end
  if not number(job.het_job_id) then known.het_job_offset = slurm.NO_VAL end
  return setmetatable(known, {__index = function(_, field) return job[field] end})
end

local function log_trial(job, gpus, outcome)
  slurm.log_info("%s", string.format(
    "queuetune trial: a job of user %d with %d GPUs would get %s", job.user_id or -1, gpus, outcome))
  return slurm.SUCCESS
end

local function refuse(reason)
  slurm.log_user("%s", reason)
  return slurm.ERROR
end

local function is_operator(uid) return uid == 0 or OPERATORS[uid] end

-- One that has started can only give nodes back.
local function waits(job) return (job.job_state or 0) % 256 == 0 end

-- Whether an edit changes a job's nodes, tasks or CPUs, from which its GPUs may follow.
local function reshapes(change)
  return change.tres_per_socket or change.tres_per_task or change.req_nodes
    or number(change.min_nodes) or number(change.max_nodes) or number(change.num_tasks)
    or number(change.min_cpus) or number(change.cpus_per_task, slurm.NO_VAL16)
    or number(change.ntasks_per_node, slurm.NO_VAL16)
    or number(change.sockets_per_node, slurm.NO_VAL16) or change.shared == 0
end
