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
local NODES = {@NODES@}
local ALWAYS_WHOLE_NODES = @WHOLE_NODES@
-- The partitions whose jobs take whole nodes. Under select/linear, Slurm's record does not say so.
local EXCLUSIVE = {@EXCLUSIVE@}
-- In minutes, by QOS.
local MAX_WALLS = {@MAX_WALLS@}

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

local function gpus_of(job, partition, most)
  local nodes, tasks = nodes_of(job, partition, most), number(job.num_tasks)
  local tasks_per_gpu = number(job.ntasks_per_tres, slurm.NO_VAL16)
  local by_tasks = tasks_per_gpu and tasks and math.ceil(tasks / tasks_per_gpu) or 0
  tasks = tasks or nodes * (number(job.ntasks_per_node, slurm.NO_VAL16) or 1)
  local gpus = math.max(
    count(job.tres_per_job),
    count(job.tres_per_node) * nodes,
    count(job.tres_per_socket) * (number(job.sockets_per_node, slurm.NO_VAL16) or 1) * nodes,
    count(job.tres_per_task) * tasks,
    by_tasks)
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

-- A new job's queue and GPUs, by the partition in which it would be largest. Nil if it has none.
local function place(job, partitions, most)
  local gpus, minutes = 0, 0
  for _, partition in ipairs(partitions or {}) do
    gpus = math.max(gpus, gpus_of(job, partition, most))
    local limit = job.time_limit
    -- Slurm fills in the default only after this script has run.
    if limit == nil or limit == slurm.NO_VAL then
      limit = partition.default_time
      if limit == nil or limit == slurm.NO_VAL then limit = partition.max_time end
      local wall = MAX_WALLS[partition.qos] or MAX_WALLS[job.qos or job.default_qos or "normal"]
      limit = math.min(number(limit) or math.huge, wall or math.huge)
    end
    minutes = math.max(minutes, number(limit) or math.huge)
  end
  if gpus == 0 then return nil end
  return queue_for(gpus, number(minutes)), gpus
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
