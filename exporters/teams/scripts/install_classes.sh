restore_classes() {
  kubectl delete @CLASS_KIND@ -l "$OURS" || return 1
  ! grep -q '"uid"' "$scratch/classes" || kubectl create -f "$scratch/classes"
}
kubectl get @CLASS_KIND@ -l "$OURS" -o json > "$scratch/classes"
rollback_classes=yes
THESE="$OURS,queuetune/export=@EXPORT_ID@"
since=$(each '{{with index .metadata.annotations "queuetune/since"}}{{.}}|{{end}}' @CLASS_KIND@ -l "$THESE" | sed -n 1p)
# The value of a PriorityClass cannot be changed, so that of an earlier export is replaced.
kubectl apply --force -f priority-classes.yaml
# This tells `queuetune site read` which classes are in force, and since when.
kubectl annotate @CLASS_KIND@ -l "$OURS,queuetune/export!=@EXPORT_ID@" queuetune/since- > /dev/null
kubectl annotate @CLASS_KIND@ -l "$THESE" --overwrite "queuetune/since=${since:-$(date +%s)}" > /dev/null
