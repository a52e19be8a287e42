"""Reads what the router needs from a Job, a Volcano Job or a RayJob."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from queuetune.base.errors import InputError

Path = tuple[str | int, ...]
Kind = Literal["Job", "Volcano Job", "RayJob"]

_KINDS: dict[tuple[str, str], Kind] = {
    ("batch", "Job"): "Job",
    ("batch.volcano.sh", "Job"): "Volcano Job",
    ("ray.io", "RayJob"): "RayJob",
}
_QUANTITY = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([mk]?)", re.ASCII)
_SUFFIXES = {"": 1, "m": 1e-3, "k": 1e3}
_MAX_PARTS = 100


@dataclass(frozen=True)
class Pods:
    """Equal pods of a job."""

    path: Path
    """To the mapping that holds their `template`."""
    count: int
    gpus_each: float


@dataclass(frozen=True)
class Job:
    kind: Kind
    manifest: dict[str, Any]
    pods: list[Pods]

    @property
    def gpus(self) -> float:
        return sum(pods.count * pods.gpus_each for pods in self.pods)

    def get(self, *path: str | int) -> Any:
        return lookup(self.manifest, path)

    @property
    def is_part_of_another(self) -> bool:
        """Such as a JobSet's Job, which is queued with its owner or not at all."""
        owners = _entries(self.manifest, ("metadata", "ownerReferences"))
        return self.kind == "Job" and any(
            self.get(*owner, "controller") and self.get(*owner, "kind") != "CronJob"
            for owner in owners
        )


def read_job(manifest: Any, gpu_resource: str) -> Job | None:
    """None for anything that is not a job."""
    if not isinstance(manifest, dict):
        return None
    version, kind_name = manifest.get("apiVersion"), manifest.get("kind")
    if not (isinstance(version, str) and isinstance(kind_name, str)):
        return None
    kind = _KINDS.get((version.partition("/")[0], kind_name))
    if kind is None:
        return None
    pods = [
        Pods(path, count, _pod_gpus(manifest, (*path, "template", "spec"), gpu_resource))
        for path, count in _pod_counts(manifest, kind)
    ]
    return Job(kind, manifest, pods)


def lookup(node: Any, path: Path) -> Any:
    """None if the path is absent."""
    for depth, key in enumerate(path):
        if node is None:
            return None
        if isinstance(node, dict):
            node = node.get(key)
        elif isinstance(node, list) and isinstance(key, int):
            node = node[key]
        else:
            raise InputError(f"{_name(path[:depth])} must be a mapping. Mend the manifest.")
    return node


def _pod_counts(manifest: Any, kind: Kind) -> list[tuple[Path, int]]:
    if kind == "Job":
        at_once = _count(manifest, ("spec", "parallelism"), 1)
        return [(("spec",), min(at_once, _count(manifest, ("spec", "completions"), at_once)))]
    if kind == "Volcano Job":
        tasks = _entries(manifest, ("spec", "tasks"))
        return [(task, _count(manifest, (*task, "replicas"), 0)) for task in tasks]
    cluster = ("spec", "rayClusterSpec")
    counts: list[tuple[Path, int]] = [((*cluster, "headGroupSpec"), 1)]
    for group in _entries(manifest, (*cluster, "workerGroupSpecs")):
        replicas = max(_count(manifest, (*group, key), 0) for key in ("replicas", "minReplicas"))
        counts.append((group, replicas * _count(manifest, (*group, "numOfHosts"), 1)))
    return counts


def _pod_gpus(manifest: Any, spec: Path, resource: str) -> float:
    """Init containers run one by one before the others, but sidecars run beside them."""
    together = sum(
        _container_gpus(manifest, container, resource)
        for container in _entries(manifest, (*spec, "containers"))
    )
    sidecars, peak = 0.0, 0.0
    for container in _entries(manifest, (*spec, "initContainers")):
        gpus = _container_gpus(manifest, container, resource)
        peak = max(peak, sidecars + gpus)
        sidecars += gpus if lookup(manifest, (*container, "restartPolicy")) == "Always" else 0
    return max(together + sidecars, peak)


def _container_gpus(manifest: Any, container: Path, resource: str) -> float:
    for section in ("limits", "requests"):
        path = (*container, "resources", section, resource)
        amount = lookup(manifest, path)
        if amount is None:
            continue
        match = isinstance(amount, str | int | float) and _QUANTITY.fullmatch(str(amount))
        if not match:
            raise InputError(f"{_name(path)} must be a number of GPUs. Mend the manifest.")
        return float(match[1]) * _SUFFIXES[match[2]]
    return 0.0


def _count(manifest: Any, path: Path, default: int) -> int:
    count = lookup(manifest, path)
    if count is None:
        return default
    if isinstance(count, bool) or not isinstance(count, int) or not 0 <= count < 2**31:
        raise InputError(f"{_name(path)} must be a whole number from 0. Mend the manifest.")
    return int(count)


def _entries(manifest: Any, path: Path) -> list[Path]:
    entries = lookup(manifest, path) or []
    if not isinstance(entries, list) or len(entries) > _MAX_PARTS:
        raise InputError(f"{_name(path)} must be a list of at most {_MAX_PARTS} entries.")
    return [(*path, index) for index in range(len(entries))]


def _name(path: Path) -> str:
    return ".".join(map(str, path))
