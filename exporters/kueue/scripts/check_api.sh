# kubectl fails if any group is down, and still lists the others.
kubectl api-versions > "$scratch/versions" || [ -s "$scratch/versions" ]
if ! grep -qx 'kueue.x-k8s.io/v1beta2' "$scratch/versions"; then
  echo "Nothing was changed. These files need Kueue's v1beta2 API, which came with 0.15, and this cluster does not serve it." >&2
  exit 1
fi
