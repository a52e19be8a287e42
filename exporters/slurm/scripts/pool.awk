# The settings of queues for a pool. A row is pool|FIELD|ENTRY|VALUE. Those that take a restart of
# slurmctld are printed apart, and so is a weight, which Slurm does not show under priority/basic.
$1 == "pool" {
  setting = CONF "|" $2 "|" $3; now = get(setting)
  if ($2 == "AccountingStorageTRES") require("gpus")
  else if ($2 == "AccountingStorageEnforce") {
    if (tolower(now) !~ /limits|safe|all/) at_restart(tolower(now) ~ /^(none)?$/ ? $4 : now ",limits")
  } else if ($2 ~ /Type$/ || ($2 ~ /Weight/ && conf("PriorityType") != "priority/multifactor")) at_restart($4)
  else put(setting, $4)
}

function at_restart(new) {
  if (!same(now, new)) print "restart||" $2 "|" new "\nsay|" $2 ": " shown(now) " -> " new
}
