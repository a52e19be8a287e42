"""Applies the router's edits to a manifest, or writes them as a JSON Patch."""

import copy
from typing import Any

from queuetune.base.yaml_documents import styled
from queuetune.exporters.router.job_manifest import Edits, JobManifest, Path


def apply_edits(job: JobManifest, edits: Edits) -> list[dict[str, Any]]:
    """Change the manifest in place, and return the JSON Patch that does the same."""
    patch = []
    for full_path, leaf in edits.items():
        path, value = full_path, leaf
        while job.get(*path[:-1]) is None:
            path, value = path[:-1], {path[-1]: value}
        _unshared(job.manifest, path[:-1])[path[-1]] = styled(value)
        patch.append({"op": "add", "path": _pointer(path), "value": value})
    return patch


def _unshared(node: Any, path: Path) -> Any:
    """What a YAML anchor names may be used elsewhere too, so the edit goes to a copy."""
    for key in path:
        child = node[key]
        if getattr(getattr(child, "anchor", None), "value", None):
            child = node[key] = copy.copy(child)
            child.yaml_set_anchor(None)
        node = child
    return node


def _pointer(path: Path) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in path)
