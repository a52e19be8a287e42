# Works out the edits, on a copy of the live settings. It prints them, and reasons not to go on:
# `harm` for those that --force accepts, and `stop` for the others.
function harm(text) { if (!(text in said) && ++harms <= 20) print "harm|" text; said[text] = 1 }
function stop(text) { if (!(text in said) && ++stops <= 20) print "stop|" text; said[text] = 1 }
function drifted(what, now, then) {
  harm(what " is " shown(now) ", but the site has " shown(then) ". Read the site again, with: queuetune site read slurm")
}

function put(setting, new,  entry, item, n, count, list, placed) {
  if (same(get(setting), new)) return
  if (!(setting in before)) { before[setting] = get(setting); edited[++edits] = setting }
  if ((entry = entry_of(setting)) == "") { cell[cell_of(setting)] = new; return }
  count = split(cell[cell_of(setting)], item, ",")
  for (n = 1; n <= count; n++) {
    if (index(tolower(item[n]), tolower(entry)) != 1) list = list "," item[n]
    else if (new != "" && !placed++) list = list "," entry new
  }
  cell[cell_of(setting)] = substr(new == "" || placed ? list : list "," entry new, 2)
}

function require(need) {
  if (need ~ /limits/ && conf("AccountingStorageEnforce") !~ /limits|safe|all/)
    harm("AccountingStorageEnforce lacks limits, so no cap would hold. Adding it takes a restart, locks out users with no association, and switches on every limit in your database.")
  if (need ~ /gpus/ && !listed(conf("AccountingStorageTRES"), tolower(gpus)))
    stop("AccountingStorageTRES lacks " gpus ", so Slurm cannot count GPUs. Add it, and restart slurmctld.")
  if (need ~ /priority/ && conf("PriorityType") != "priority/multifactor")
    harm("PriorityType is not priority/multifactor, so weights and points would count for nothing.")
  if (need ~ /backfill/ && conf("SchedulerType") != "sched/backfill")
    harm("SchedulerType is not sched/backfill, so its parameters would count for nothing.")
}

# A row is HOW|KIND|NAME|USER|FIELD|ENTRY|BEFORE|AFTER|WHAT UNSET MEANS|WHAT IT NEEDS.
$1 == "set" || $1 == "jobs" {
  require($10)
  count = $2 == "assoc" ? variants[$3, $4] : ($2 "|" $3 "||") in exists
  if (!count) stop("There is no " named($2 "|" $3 "|" $4 "||" $5 "|" $6) ". Read the site again, with: queuetune site read slurm")
  matching = 0
  for (n = 1; n <= count; n++) matching += as_the_site_has(owner_at(n))
  # A user may have an association for each partition. Those with another value are not the site's.
  for (n = 1; n <= count; n++) {
    owner = owner_at(n); setting = owner "|" $5 "|" $6
    if (!matching) drifted(named($1 == "jobs" ? owner "|MaxJobs or GrpJobs|" : setting), value_of(owner), $7)
    else if (!as_the_site_has(owner)) continue
    if ($1 == "jobs") set_jobs(owner, $8)
    else put(setting, $8)
  }
}

function owner_at(n) { return $2 == "assoc" ? alike[$3, $4, n] : $2 "|" $3 "||" }
function as_the_site_has(owner) { return $10 == "ours" || same(value_of(owner), $7) }
function value_of(owner,  now) {
  now = $1 == "jobs" ? own_jobs(owner) : get(owner "|" $5 "|" $6)
  return now == "" ? $9 : now
}

# The jobs of a user in an account are held to the lesser of GrpJobs and an inherited MaxJobs.
function max_jobs(owner) {
  while (get(owner "|MaxJobs|") == "" && owner in parent) owner = parent[owner]
  return owner "|MaxJobs|"
}
function lesser(a, b) { return a == "" || (b != "" && b + 0 < a + 0) ? b : a }
function own_jobs(owner) { return lesser(get(max_jobs(owner)), get(owner "|GrpJobs|")) }

function set_jobs(owner, new,  now, most, group) {
  now = own_jobs(owner); most = get(max_jobs(owner)); group = get(owner "|GrpJobs|")
  if (group != "" && (same(group, now) || same(lesser(group, new), group))) put(owner "|GrpJobs|", new)
  if (now == "" || (most != "" && (same(most, now) || same(lesser(most, new), most)))) aim[owner] = new
  promised[owner] = new
}

# Where all who inherit a MaxJobs get the same new one, it changes at its source, for later users too.
function settle_max_jobs(  n, owner, source, goal, divided, target) {
  for (n = 1; n <= members; n++) {
    source = max_jobs(owner = member[n])
    if (!(owner in aim)) { if (owner !~ /\|root\|[^|]*$/) divided[source] = 1 }
    else if (get(source) == "" || (source in goal && !same(goal[source], aim[owner]))) divided[source] = 1
    else goal[source] = aim[owner]
  }
  for (n = 1; n <= members; n++) if ((owner = member[n]) in aim)
    target[n] = max_jobs(owner) in divided ? owner "|MaxJobs|" : max_jobs(owner)
  for (n = 1; n <= members; n++) if (n in target) put(target[n], aim[member[n]])
  for (owner in promised) if (!same(own_jobs(owner), promised[owner]))
    stop(named(max_jobs(owner)) " would still hold for some whose cap is lifted. Slurm cannot lift an inherited limit for them alone, so give them a high one.")
}

END {
  for (n = 1; n <= sought; n++) find_cap(n)
  settle_max_jobs()
  for (n = 1; n <= sought; n++) confirm_cap(n)
  for (n = 1; n <= edits; n++) {
    setting = edited[n]
    print "edit|" setting "|" before[setting] "|" get(setting)
    print "say|" named(setting) ": " shown(before[setting]) " -> " shown(get(setting))
    split(setting, step, "|")
    if (step[1] == "qos" && step[6] != "" && tolower(get(owner_of(setting) "|Flags|")) ~ /relative/)
      stop(named(setting) " is a percentage, since that QOS has the flag Relative. Change it by hand.")
    if ((step[1] == "conf" || step[1] == "partition") && !written[cell_of(setting)]++)
      print "line|" step[2] "|" step[5] "|" cell[cell_of(setting)]
  }
}
