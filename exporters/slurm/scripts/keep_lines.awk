# A line with the mark that is not among OURS was edited since. It loses the mark and its old self.
BEGIN { mark = "#queuetune " ENVIRON["MARK"]; while ((getline text < ENVIRON["OURS"]) > 0) ours[text] = 1 }
index($0, mark " was: ") == 1 { was = was $0 "\n"; next }
/^#queuetune / || !(at = index($0, mark)) { if (!/^[ \t\r]*(#.*)?$/) was = ""; print; next }
$0 in ours { print was $0; was = ""; next }
{
  was = ""; line = substr($0, 1, at - 1); rest = substr($0, at + length(mark))
  if (rest ~ /[^ \t\r]/) print line "#" rest
  else { sub(/[ \t]+$/, "", line); if (line != "") print line }
}
