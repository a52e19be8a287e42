# Reads one object as `kubectl -o json` prints it, and writes the JSON patch that makes its changes
# (way=apply) or takes them back (way=undo). Each line starts with say, stop or patch.
cat > "$scratch/writer.awk" <<'AWK'
FILENAME == changes { if ($1 == object) rows[++row_count] = $0; next }

# Each value is kept under its JSON pointer, as it is spelt.
{
  sub(/^ +/, ""); sub(/,$/, "")
  if ($0 == "}" || $0 == "]") { depth--; next }
  path = ""; json = $0
  if (depth) {
    parent = inside[depth]; key = size[parent] + 0
    if (value[parent] == "{") {
      colon = index($0, "\": "); key = substr($0, 2, colon - 2); json = substr($0, colon + 3)
    }
    keys[parent, size[parent]++] = key
    path = under(parent, key)
  }
  value[path] = json
  if (json == "{" || json == "[") inside[++depth] = path
}

END {
  if (!("" in value)) {
    print (way == "apply" ? "stop " : "say ") object " does not exist."
    exit
  }
  for (row = 1; row <= row_count; row++) {
    split(rows[row], column, " ")
    flavour = column[2]; field = column[3]; unset = column[4]; old = column[5]; new = column[6]
    note = under("/metadata/annotations", column[7])
    # The note holds: text, number or absent; the value, or how many levels were absent; the resource.
    noted = text(note) ~ /^(text|number|absent) [-+.0-9A-Za-z]+ [-_.\/0-9A-Za-z]+$/
    split(noted ? text(note) : "", was, " ")
    if (!locate(was[3])) continue
    now = (target in value) ? text(target) : unset
    if (way == "apply") apply(); else undo()
  }
  # The server refuses the patch if anybody changed the spec since it was read.
  if (operations) print "patch [" operation("test", "/metadata/generation", value["/metadata/generation"]) operations "]"
}

function apply(   before) {
  if (same(now, new)) { print "say " what " is " now " already."; return }
  if (!same(now, old)) { print "stop " what " is " now ", but the site says " old "."; return }
  before = "absent " absent_levels(target)
  if (target in value) before = (value[target] ~ /^"/ ? "text " : "number ") now
  set(new)
  put(note, "\"" before " " resource "\"")
}

function undo() {
  if (!same(now, old)) {
    if (!noted && !same(now, new)) { print "say " what " is " now ", which install.sh did not set."; return }
    if (!noted) print "stop " what " is " now ", but not by install.sh. It would become " old "."
    else if (!same(now, new)) print "stop " what " was edited to " now " after install.sh ran. It would go back to " old "."
    if (!force && !(noted && same(now, new))) return
    if (!noted) set(old)
    else {
      print "say " what ": " now " -> " old
      if (was[1] == "absent") drop(target, was[2])
      else put(target, was[1] == "text" ? "\"" was[2] "\"" : was[2])
    }
  }
  drop(note, 1)
}

function set(to) {
  print "say " what ": " now " -> " to
  if (to == "unset") drop(target, 1)
  else put(target, to ~ /^[0-9]+$/ ? to : "\"" to "\"")
}

# Sets `target`, `resource` and `what`. The field's path has GPU where the resource is named.
function locate(known,   steps, count, step, home) {
  target = "/spec"; resource = "-"; what = object ": " field
  if (flavour ~ /^=/) known = substr(flavour, 2)
  else if (flavour != "-") {
    home = flavour_at() "/resources"
    resource = known ? known : gpu ? gpu : counted(names_in(home))
    target = entry_named(home, resource)
    if (!target) return lost(object " has no quota of " (gpu ? gpu : "GPUs") " in the flavour " flavour ".")
    what = what " of " resource " in " flavour
  }
  count = split(field, steps, ".")
  for (step = 1; step <= count; step++) {
    if (steps[step] == "GPU") {
      resource = known ? known : gpu ? gpu : resource_for(target)
      if (!resource) return lost(object " names no GPU, and the nodes have several kinds. Export with --gpu-resource.")
      sub(/\.GPU$/, " of " resource, what)
    }
    target = under(target, steps[step] == "GPU" ? resource : steps[step])
  }
  return 1
}

function lost(why) {
  print (way == "apply" ? "stop " : "say ") why
  if (way == "undo") drop(note, 1)
  return 0
}

function flavour_at(   group, found) {
  for (group = 0; group < size["/spec/resourceGroups"] + 0; group++)
    if ((found = entry_named("/spec/resourceGroups/" group "/flavors", flavour))) return found
  return "nowhere"
}

function entry_named(list, name,   i) {
  for (i = 0; i < size[list] + 0; i++) if (text(list "/" i "/name") == name) return list "/" i
  return ""
}

function names_in(list,   i, names) {
  for (i = 0; i < size[list] + 0; i++) names = names " " text(list "/" i "/name")
  return names
}

# The one that `queuetune site read` counts in a map of amounts. If there is none, the one that
# the queue names elsewhere, or else the nodes' own.
function resource_for(map,   found) {
  if ((found = counted_in(map)) || (found = counted_in("/spec/deserved")) ||
    (found = counted_in("/spec/capability")) || (found = counted_in("/spec/guarantee/resource"))) return found
  found = counted(on_nodes)
  return rivals ? "" : found ? found : "nvidia.com/gpu"
}

function counted_in(map,   i, name, all, held) {
  for (i = 0; i < size[map] + 0; i++) {
    name = keys[map, i]; all = all " " name
    if (text(under(map, name)) != "0") held = held " " name
  }
  return counted(held) ? counted(held) : counted(all)
}

# The first of these names that is of whole GPUs, or else of any. `rivals` counts its equals.
function counted(names,   list, count, i, best, top, rank) {
  count = split(names, list, " "); rivals = 0
  for (i = 1; i <= count; i++) {
    rank = list[i] ~ /\/gpu$/ ? 2 : is_gpu(list[i])
    if (rank > top + 0) { top = rank; best = list[i]; rivals = 0 }
    else if (rank && rank == top && list[i] != best) rivals++
  }
  return best
}

function is_gpu(name) {
  if (name ~ /\/(pgpu|gpu-count)$|^gpu\.intel\.com\/(i915|xe)$|^volcano\.sh\/v?gpu-number$/) return 1
  if (name ~ /^nvidia\.com\/(mig-.+|.+\.shared|vgpu)$/) return 1
  name = tolower(name); sub(/\.shared$/, "", name)
  if (!sub(/^[^\/]+\/gpu[-_.]/, "", name) && !sub(/^(nvidia|amd)\.com\//, "", name)) return 0
  name = " " name " "
  if (name ~ /mem|rdma|sriov|mlnx|roce|hostdev|infiniband|[^a-z](ib|nic|vf|net)/) return 0
  return name ~ /tesla|rtx|gtx|geforce|titan|quadro|radeon|instinct/ ||
    name ~ /[^a-z0-9]([abhklmptv]|g[abhpv]|tu|ad|mi)[0-9][0-9]?[0-9]?[0-9]?[a-z]?[a-z]?[a-z]?[^a-z0-9]/
}

# 8, "8" and "8000m" are one amount, and Kubernetes keeps nine decimals.
function same(one, other,   gap) {
  if (one !~ /^[-+.0-9]/ || other !~ /^[-+.0-9]/) return one == other
  gap = amount(one) - amount(other)
  return gap < 1e-9 && gap > -1e-9
}

function amount(written,   suffix, number, letter) {
  match(written, /^[-+]?[.0-9]+([eE][-+]?[0-9]+)?/)
  number = substr(written, 1, RLENGTH) + 0; suffix = substr(written, RLENGTH + 1)
  if (suffix == "") return number
  if (index("mun", suffix)) return number / 1000 ^ index("mun", suffix)
  letter = toupper(substr(suffix, 1, 1))
  return number * (suffix ~ /i$/ ? 1024 : 1000) ^ index("KMGTPE", letter)
}

function put(path, json) {
  if (!(above(path) in value)) {
    # Annotations are no part of the spec, so the test of the generation does not cover them.
    # The server can test only the first level that is absent.
    if (above(above(path)) in value) operations = operations "," operation("test", above(path), "null")
    put(above(path), "{}")
  }
  if (!(path in value)) size[above(path)]++
  value[path] = json
  operations = operations "," operation("add", path, json)
}

# With it go as many levels as were made for it, unless they hold something else by now.
function drop(path, levels) {
  if (!(path in value)) return
  delete value[path]
  operations = operations "," operation("remove", path, "")
  if (--size[above(path)] == 0 && levels > 1) drop(above(path), levels - 1)
}

function operation(verb, path, json) {
  return "{\"op\":\"" verb "\",\"path\":\"" path "\"" (json == "" ? "" : ",\"value\":" json) "}"
}

function absent_levels(path) { return (path in value) ? 0 : 1 + absent_levels(above(path)) }
function above(path) { sub(/\/[^\/]*$/, "", path); return path }
function under(path, key) { gsub(/~/, "~0", key); gsub(/\//, "~1", key); return path "/" key }
function text(path,   json) { if (path in value) json = value[path]; gsub(/^"|"$/, "", json); return json }
AWK
