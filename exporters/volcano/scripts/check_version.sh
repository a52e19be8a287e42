# The scheduler is the Deployment that mounts its configuration.
images=$(each '{{$pod := .spec.template.spec}}{{range $pod.volumes}}{{if .configMap}}{{if eq (print .configMap.name) "@CONFIG_MAP@"}}{{range $pod.containers}}{{.image}}|{{end}}{{end}}{{end}}{{end}}' \
  deployments -n @NAMESPACE@) || images=""
version=$(echo "$images" | sed -nE 's/@.*//; s/.*(volcano|scheduler)[^:]*:v?([0-9]+\.[0-9]+)[^:\/]*$/\2/p' | sed -n 1p)
if [ -z "$version" ]; then
  echo "Note: the scheduler's image does not show Volcano's version. Before 1.13, each eviction counts as a failure of its Job." >&2
elif [ "${version%.*}" -lt 1 ] || { [ "${version%.*}" -eq 1 ] && [ "${version#*.}" -lt 13 ]; }; then
  harm "The scheduler is Volcano $version, where each eviction counts against a Job's backoffLimit, and so fails it. Upgrade to 1.13 or later."
fi
