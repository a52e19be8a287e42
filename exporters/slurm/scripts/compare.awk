# Prints each edited setting that has neither of the expected values: before, after or both.
# With `others`, it prints the rows of all the rest instead.
$1 == "edit" {
  setting = $2 "|" $3 "|" $4 "|" $5 "|" $6 "|" $7
  now = get(setting)
  differs = owner_of(setting) in exists && !(expected ~ /before/ && same(now, $8)) && !(expected ~ /after/ && same(now, $9))
  if (others && !differs) print
  if (!others && differs) print named(setting) " is " shown(now) ", and not " shown(expected ~ /after/ ? $9 : $8) "."
}
