-- `queuetune site read` learns what is installed from `sbatch --test-only`, with a job of this name.
local STATUS = "queuetune-status"
local POINT = "@MARK@"
-- install.sh puts its time here.
local SINCE = 0

local function status()
  local routed = {}
  for name in pairs(PARTITIONS) do routed[#routed + 1] = name end
  table.sort(routed)
  local lines = {string.format("queuetune: status point=%s since=%.0f trial=%s whole_nodes=%s partitions=%s",
    POINT, SINCE, tostring(TRIAL), tostring(ALWAYS_WHOLE_NODES), table.concat(routed, ","))}
  for _, queue in ipairs(QUEUES) do
    local line = "queuetune: queue name=" .. queue.name
    for _, key in ipairs({"points", "max_size", "max_time", "max_gpus", "licences"}) do
      if queue[key] then line = line .. string.format(" %s=%.17g", key, queue[key]) end
    end
    lines[#lines + 1] = line
  end
  return table.concat(lines, "\n")
end
