# On Kueue, a job's priority may come from either kind of class.
own=$(each '{{.metadata.name}} {{.value}}|' @CLASS_KIND@,priorityclasses.scheduling.k8s.io -l "$OTHERS")
harm "$(echo "$own" | awk '$2 + 0 && $2 >= @LOWEST@ && $2 <= @HIGHEST@ {
  print "Your class " $1 " has the value " $2 ", and ours go from @LOWEST@ to @HIGHEST@, so its jobs would lose their place. Read the site again, and export with it."
}')"
