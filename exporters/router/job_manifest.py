"""Reads what the router needs from each kind of job."""

import re
from dataclasses import dataclass
from typing import Any

from queuetune.base.errors import InputError
from queuetune.exporters.options import JobKind
from queuetune.simulator.model.sites.team_classes import QUEUED_KINDS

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
    copies: int
    """How many Jobs a JobSet makes of them."""
    gpus_each: float

    @property
    def count(self) -> int:
        return self.together * self.copies


class JobManifest:
    def __init__(self, kind: JobKind, manifest: dict[str, Any], gpu_resource: str) -> None:
        self.kind, self.manifest, self._gpu_resource = kind, manifest, gpu_resource
        self.pods = self._read_pods()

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
        """The kind of the object that it is queued with, as a JobSet's Jobs are.

        Under any other owner, such as a CronJob or a Katib Trial, it is queued by itself.
        """
        for path in self.entries("metadata", "ownerReferences"):
            kind = str(self.get(*path, "kind"))
            if kind in QUEUED_KINDS and self.get(*path, "controller"):
                return kind
        return None

    def get(self, *path: str | int) -> Any:
        """None if the path is absent."""
        node: Any = self.manifest
        for depth, key in enumerate(path):
            if node is None:
                return None
            if isinstance(node, dict):
                node = node.get(key)
            elif isinstance(node, list) and isinstance(key, int):
                node = node[key]
            else:
                raise InputError(f"{_dotted(path[:depth])} must be a mapping. Mend the manifest.")
        return node

    def entries(self, *path: str | int) -> list[Path]:
        entries = self.get(*path) or []
        if not isinstance(entries, list) or len(entries) > _MAX_PARTS:
            raise InputError(f"{_dotted(path)} must be a list of at most {_MAX_PARTS} entries.")
        return [(*path, index) for index in range(len(entries))]

    def _read_pods(self) -> list[Pods]:
        if self.kind == "TrainJob":
            each = self._gpus_in(*_TRAINER, "resourcesPerNode")
            return [Pods(_TRAINER, self._count(*_TRAINER, "numNodes"), 1, each)]
        if self.kind == "Job":
            return [self._pods_of_job(("spec",), 1)]
        if self.kind == "JobSet":
            return [
                self._pods_of_job((*at, "template", "spec"), self._count(*at, "replicas"))
                for at in self.entries("spec", "replicatedJobs")
            ]
        if self.kind == "Volcano Job":
            tasks = self.entries("spec", "tasks")
            return [self._pods(task, self._count(*task, "replicas", default=0)) for task in tasks]
        if self.kind in _REPLICA_SPECS:
            specs = ("spec", _REPLICA_SPECS[self.kind])
            roles = self.get(*specs) or {}
            if not isinstance(roles, dict) or len(roles) > _MAX_PARTS:
                raise InputError(
                    f"{_dotted(specs)} must be a mapping of at most {_MAX_PARTS} roles."
                )
            return [self._pods((*specs, x), self._count(*specs, x, "replicas")) for x in roles]
        cluster = ("spec", "rayClusterSpec")
        pods = [self._pods((*cluster, "headGroupSpec"), 1)]
        for group in self.entries(*cluster, "workerGroupSpecs"):
            replicas = max(self._count(*group, x, default=0) for x in ("replicas", "minReplicas"))
            pods.append(self._pods(group, replicas * self._count(*group, "numOfHosts")))
        return pods

    def _pods_of_job(self, spec: Path, copies: int) -> Pods:
        at_once = self._count(*spec, "parallelism")
        together = min(at_once, self._count(*spec, "completions", default=at_once))
        return self._pods(spec, together, copies)

    def _pods(self, path: Path, together: int, copies: int = 1) -> Pods:
        """Init containers run one by one before the others, but sidecars run beside them."""
        spec, sidecars, peak = (*path, "template", "spec"), 0.0, 0.0
        main = sum(self._gpus_in(*each, "resources") for each in self.entries(*spec, "containers"))
        for container in self.entries(*spec, "initContainers"):
            gpus = self._gpus_in(*container, "resources")
            peak = max(peak, sidecars + gpus)
            sidecars += gpus if self.get(*container, "restartPolicy") == "Always" else 0
        return Pods(path, together, copies, max(main + sidecars, peak))

    def _gpus_in(self, *resources: str | int) -> float:
        for section in ("limits", "requests"):
            path = (*resources, section, self._gpu_resource)
            if (amount := self.get(*path)) is None:
                continue
            match = isinstance(amount, str | int | float) and _QUANTITY.fullmatch(str(amount))
            if not match:
                raise InputError(f"{_dotted(path)} must be a number of GPUs. Mend the manifest.")
            return float(match[1]) * _SUFFIXES[match[2]]
        return 0.0

    def _count(self, *path: str | int, default: int = 1) -> int:
        count = self.get(*path)
        if count is None:
            return default
        is_number = isinstance(count, int | float) and not isinstance(count, bool)
        if not (is_number and 0 <= count < 2**31 and count == int(count)):
            raise InputError(f"{_dotted(path)} must be a whole number from 0. Mend the manifest.")
        return int(count)


def read_job(manifest: Any, gpu_resource: str) -> JobManifest | None:
    """None for anything that is not a job."""
    match manifest:
        case {"apiVersion": str(version), "kind": str(name)}:
            if kind := _KINDS.get((version.partition("/")[0], name)):
                return JobManifest(kind, manifest, gpu_resource)
    return None


def name_of(manifest: dict[str, Any]) -> str:
    metadata = manifest.get("metadata")
    name = isinstance(metadata, dict) and (metadata.get("name") or metadata.get("generateName"))
    return name if isinstance(name, str) else "unnamed"


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))
