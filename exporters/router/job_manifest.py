"""Reads what the router needs from each kind of job."""

import re
from dataclasses import dataclass, replace
from typing import Any

from queuetune.base.errors import InputError
from queuetune.exporters.options import JobKind

Path = tuple[str | int, ...]
Edits = dict[Path, Any]

_REPLICA_SPECS: dict[JobKind, str] = {
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
}
KUBEFLOW_KINDS = tuple(_REPLICA_SPECS)
API_GROUPS: dict[JobKind, str] = {
    "Job": "batch",
    "Volcano Job": "batch.volcano.sh",
    "RayJob": "ray.io",
    "JobSet": "jobset.x-k8s.io",
    "TrainJob": "trainer.kubeflow.org",
    **dict.fromkeys(KUBEFLOW_KINDS, "kubeflow.org"),
}
_KINDS = {(group, kind.split()[-1]): kind for kind, group in API_GROUPS.items()}
_TRAINER: Path = ("spec", "trainer")
_QUANTITY = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([mk]?)", re.ASCII)
_SUFFIXES = {"": 1, "m": 1e-3, "k": 1e3}
_MAX_PARTS = 100


@dataclass(frozen=True)
class Pods:
    """Equal pods of a job."""

    path: Path
    """To the mapping that holds their `template`."""
    together: int
    copies: int = 1
    """How many Jobs a JobSet makes of them."""
    gpus_each: float = 0.0

    @property
    def count(self) -> int:
        return self.together * self.copies


@dataclass(frozen=True)
class JobManifest:
    kind: JobKind
    manifest: dict[str, Any]
    pods: list[Pods]

    @property
    def gpus(self) -> float:
        return sum(pods.count * pods.gpus_each for pods in self.pods)

    @property
    def templates(self) -> list[Path]:
        """A TrainJob has none: they are in its runtime."""
        paths = [(*pods.path, "template") for pods in self.pods]
        return [path for path in paths if self.get(*path) is not None]

    @property
    def priority_paths(self) -> list[Path]:
        """Where the job may name a PriorityClass."""
        paths = [(*path, "spec", "priorityClassName") for path in self.templates]
        return [*paths, ("spec", "runPolicy", "schedulingPolicy", "priorityClass")]

    @property
    def resources(self) -> set[str]:
        """The name of every resource that a container asks for."""
        holders = [
            (*container, "resources")
            for path in self.templates
            for part in ("containers", "initContainers")
            for container in self.entries(*path, "spec", part)
        ]
        holders.append((*_TRAINER, "resourcesPerNode"))
        amounts = [self.get(*path, part) for path in holders for part in ("limits", "requests")]
        return {str(name) for each in amounts if isinstance(each, dict) for name in each}

    @property
    def owner(self) -> str | None:
        """The kind of the object that it is queued with, as a JobSet's Jobs are."""
        for path in self.entries("metadata", "ownerReferences"):
            kind = str(self.get(*path, "kind"))[:63]
            whole = kind != "CronJob" if self.kind == "Job" else kind in ("TrainJob", "AppWrapper")
            if whole and self.get(*path, "controller"):
                return kind
        return None

    def get(self, *path: str | int) -> Any:
        return lookup(self.manifest, path)

    def entries(self, *path: str | int) -> list[Path]:
        return _entries(self.manifest, path)


def read_job(manifest: Any, gpu_resource: str) -> JobManifest | None:
    """None for anything that is not a job."""
    if not isinstance(manifest, dict):
        return None
    version, kind_name = manifest.get("apiVersion"), manifest.get("kind")
    if not (isinstance(version, str) and isinstance(kind_name, str)):
        return None
    kind = _KINDS.get((version.partition("/")[0], kind_name))
    if kind is None:
        return None
    if kind == "TrainJob":
        each = _gpus_in(manifest, (*_TRAINER, "resourcesPerNode"), gpu_resource)
        nodes = _count(manifest, (*_TRAINER, "numNodes"), 1)
        return JobManifest(kind, manifest, [Pods(_TRAINER, nodes, gpus_each=each)])
    pods = [
        replace(each, gpus_each=_pod_gpus(manifest, (*each.path, "template", "spec"), gpu_resource))
        for each in _pods_of(manifest, kind)
    ]
    return JobManifest(kind, manifest, pods)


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


def _pods_of(manifest: Any, kind: JobKind) -> list[Pods]:
    if kind == "Job":
        return [_pods_of_job(manifest, ("spec",), 1)]
    if kind == "JobSet":
        return [
            _pods_of_job(
                manifest, (*at, "template", "spec"), _count(manifest, (*at, "replicas"), 1)
            )
            for at in _entries(manifest, ("spec", "replicatedJobs"))
        ]
    if kind == "Volcano Job":
        tasks = _entries(manifest, ("spec", "tasks"))
        return [Pods(task, _count(manifest, (*task, "replicas"), 0)) for task in tasks]
    if kind in _REPLICA_SPECS:
        specs = ("spec", _REPLICA_SPECS[kind])
        roles = lookup(manifest, specs) or {}
        if not isinstance(roles, dict) or len(roles) > _MAX_PARTS:
            raise InputError(f"{_name(specs)} must be a mapping of at most {_MAX_PARTS} roles.")
        paths = [(*specs, role) for role in roles]
        return [Pods(path, _count(manifest, (*path, "replicas"), 1)) for path in paths]
    cluster = ("spec", "rayClusterSpec")
    pods = [Pods((*cluster, "headGroupSpec"), 1)]
    for group in _entries(manifest, (*cluster, "workerGroupSpecs")):
        replicas = max(_count(manifest, (*group, key), 0) for key in ("replicas", "minReplicas"))
        pods.append(Pods(group, replicas * _count(manifest, (*group, "numOfHosts"), 1)))
    return pods


def _pods_of_job(manifest: Any, spec: Path, copies: int) -> Pods:
    at_once = _count(manifest, (*spec, "parallelism"), 1)
    return Pods(spec, min(at_once, _count(manifest, (*spec, "completions"), at_once)), copies)


def _pod_gpus(manifest: Any, spec: Path, resource: str) -> float:
    """Init containers run one by one before the others, but sidecars run beside them."""
    together = sum(
        _gpus_in(manifest, (*container, "resources"), resource)
        for container in _entries(manifest, (*spec, "containers"))
    )
    sidecars, peak = 0.0, 0.0
    for container in _entries(manifest, (*spec, "initContainers")):
        gpus = _gpus_in(manifest, (*container, "resources"), resource)
        peak = max(peak, sidecars + gpus)
        sidecars += gpus if lookup(manifest, (*container, "restartPolicy")) == "Always" else 0
    return max(together + sidecars, peak)


def _gpus_in(manifest: Any, resources: Path, resource: str) -> float:
    for section in ("limits", "requests"):
        path = (*resources, section, resource)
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
