# Reads the limits and nodes that bear on routing, from tables with headers. It prints the lines of Lua that
# hold them, and the reasons not to go on.
BEGIN { FS = "|"; KIND[gpus] = "gpus"; KIND["cpu"] = "cpus"; KIND["node"] = "nodes" }

$1 == "gres" && $3 ~ "(^|,)" substr(gpus, 6) ":" {
  text = $3; gsub(/\([^)]*\)/, "", text); each = 0
  for (n = split(text, item, ","); n > 0; n--) if ((last = split(item[n], part, ":")) && "gres/" part[1] == gpus) each += part[last]
  if (each > has_gpus[$2] + 0) has_gpus[$2] = each
  nodes_in[$2] += $4; any_gpus = 1
}
$1 == "partition" && / DefaultTime=NONE/ { split($2, word, /[= ]/); no_default[word[2]] = 1 }
$1 == "operator" && $2 ~ /^[0-9]+$/ { operators = operators "[" $2 "] = true, " }
$1 !~ /^(qos|assoc)$/ || NF < 3 { next }
!headed[$1]++ { for (n = 2; n <= NF; n++) column[$1, substr(tolower($n), 1, 12)] = n; next }

{
  owner = $1 == "qos" ? "the QOS " field("name") : (field("user") == "" ? "" : field("user") " in ") "the account " field("account")
  limits = ""
  if ((n = split(field("maxwall"), part, /[-:]/)) >= 3)
    limits = sprintf("wall = %.0f, ", (n == 4) * part[1] * 1440 + part[n - 2] * 60 + part[n - 1] + (part[n] > 0))
  for (n = split(field("maxtresmins"), item, ","); n > 0; n--) {
    split(item[n], part, "=")
    if (part[1] in KIND) limits = limits sprintf("%s = %.0f, ", KIND[part[1]], part[2])
    else if (unknown == "") unknown = "MaxTRESMins for " part[1] " of " owner
  }
  if (field("minpriothres") + 0 > 0 && ++thresholds <= 3)
    print "threshold|The new priorities would move jobs across the MinPrioThreshold of " owner ", and so change which get reservations."
}
$1 == "qos" {
  if (field("flags") ~ /overpartqos/) limits = limits "first = true, "
  if (field("flags") ~ /denyonlimit/) { limits = limits "denies = true, "; denies = 1 }
  if (limits != "") qos = qos entry(field("name"), limits)
}
# An account comes before its users, and only those who differ from it need a row.
$1 == "assoc" {
  usual = field("def qos") != "" ? field("def qos") : field("qos") ~ /,/ ? "" : field("qos")
  if (usual != "" && usual != "normal") limits = limits "qos = " quoted(usual) ", "
  key = field("account")
  if (field("user") == "") { of_account[key] = limits; needed = limits != "" }
  else needed = limits != of_account[key] || field("partition") != ""
  if (field("user") != "") key = key "/" field("user") (field("partition") == "" ? "" : "/" field("partition"))
  if (needed) accounts = accounts entry(key, limits)
}

function field(name) { return ($1, name) in column ? tolower($column[$1, name]) : "" }
function quoted(text) { gsub(/[\\"]/, "\\\\&", text); return "\"" text "\"" }
function entry(key, limits) { return "[" quoted(key) "] = {" limits "}, " }

END {
  if (headed["qos"] || !enforced) print "lua|local QOS_LIMITS = {" qos "}"
  if (headed["assoc"] || !enforced) print "lua|local ACCOUNT_LIMITS = {" accounts "}"
  for (name in has_gpus) if (has_gpus[name]) {
    nodes = nodes entry(name, "count = " nodes_in[name] ", gpus = " has_gpus[name])
    if (select == "select/linear") whole = whole "[" quoted(name) "] = true, "
  }
  if (!has_nodes) print "lua|local NODES = {" nodes "}"
  if (!has_nodes && whole != "") print "lua|local EXCLUSIVE = {" whole "}"
  print "lua|local OPERATORS = {" operators "}"
  if (unknown != "" && (denies || pool)) for (name in no_default)
    if (scope != "" ? index("," scope ",", "," name ",") : name in has_gpus || !any_gpus)
      print "harm|A job with no --time in " name " gets its limit from " unknown ", which the script cannot work out, so it could join the wrong queue. Give that partition a DefaultTime."
}
