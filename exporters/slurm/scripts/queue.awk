# Makes one line for each of Slurm's job records, from squeue's row for each task. An array's
# record is named by its waiting tasks, since its bare id would mean those that have started too.
BEGIN { RS = "\036"; FS = OFS = "\037" }
{ sub(/^\n/, "") }
$1 !~ /^[0-9]+$/ { next }
!($1 in row) {
  comment = $NF == "(null)" || $NF == "N/A" ? "" : $NF
  gsub(/\\/, "&&", comment); gsub(/\n/, "\\n", comment)
  name[$1] = $2 ~ /^[0-9]/ ? $2 : $1
  row[$1] = $3 OFS $4 OFS $5 OFS $6 OFS $7 OFS ($8 ~ /^[0-9]+$/ ? $8 : "") OFS ($9 ~ whole) OFS ($10 == "(null)" || $10 == "N/A" ? "" : $10) OFS comment
}
split($2, id, "_") == 2 {
  task = id[2] + 0
  if (!tasks[$1]++) from[$1] = task
  else if (task != last[$1] + 1) { ranges[$1] = ranges[$1] from[$1] "-" last[$1] ","; from[$1] = task }
  last[$1] = task; array[$1] = id[1]
}
END {
  for (job in row) {
    # A command's argument can be only so long.
    if (tasks[job] > 1) name[job] = length(ranges[job]) > 100000 ? job : array[job] "_[" ranges[job] from[job] "-" last[job] "]"
    print job, name[job], row[job]
  }
}
