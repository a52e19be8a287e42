"""Decides a job's queue, and the edits to its manifest that put it there."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from queuetune.base.errors import InputError
from queuetune.exporters.options import queue_names
from queuetune.exporters.router import hints
from queuetune.exporters.router.job_manifest import Job, Path, Pods, read_job
from queuetune.exporters.router.router_file import RouterSettings
from queuetune.simulator.model.kinds import Kinds
from queuetune.simulator.model.speedups import Speedups

Edits = dict[Path, Any]

_KUEUE_QUEUE: Path = ("metadata", "labels", "kueue.x-k8s.io/queue-name")
_VOLCANO_ANNOTATION = "scheduling.volcano.sh/queue-name"
_VOLCANO_QUEUE: dict[str, Path] = {
    "Job": ("spec", "template", "metadata", "annotations", _VOLCANO_ANNOTATION),
    "Volcano Job": ("spec", "queue"),
    "RayJob": ("metadata", "labels", "volcano.sh/queue-name"),
}
_GROUP_SIZE: Path = ("metadata", "annotations", "scheduling.volcano.sh/group-min-member")
_MAX_DEADLINE = 2**31 - 1
# Volcano counts each eviction as a retry, and fails a job after three.
_RETRIES_UNDER_RECLAIM = 1000
_MODEL = np.array(["job"], dtype=object)


@dataclass(frozen=True)
class Decision:
    queue: str | None
    """None if the job is left as it is."""
    reason: str
    gpus: float = 0.0
    size: float | None = None
    edits: Edits = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def decide(manifest: Any, router: RouterSettings, *, lenient: bool = False) -> Decision | None:
    """None for anything that is not a job. If `lenient`, unreadable hints count as absent."""
    job = read_job(manifest, router.gpu_resource)
    if job is None:
        return None
    if reason := _reason_to_leave(job, router):
        return Decision(None, reason, job.gpus)
    warnings = []
    try:
        estimate, curve = hints.estimate_of(job), hints.curve_of(job)
        speedups = Speedups({"job": curve} if curve else {})
    except InputError as error:
        if not lenient:
            raise
        estimate, speedups, warnings = None, Speedups(), [str(error)]
    config, gpus = router.config, hints.requested_gpus(job)
    speedup = _speedup(speedups, gpus)
    size = None if estimate is None else estimate * (speedup if config.mode == "elastic" else gpus)
    queue = queue_names(config, router.prefix)[config.route(size, gpus, speedup / gpus)]

    edits = _to_kueue(queue) if router.target == "kueue" else _to_volcano(job, queue, router)
    if config.mode == "elastic" and speedups and (resizable := _resizable(job)):
        edits |= _resize(job, resizable, _cap(speedups, gpus, config.min_efficiency), gpus)
        # Left with one pod, an honest job takes this long.
        estimate = size and size / _speedup(speedups, resizable.gpus_each)
    if estimate is None:
        warnings.append(f"Without a {hints.ESTIMATE} annotation, the job goes to the last queue.")
    elif router.deadline:
        seconds = min(math.ceil(estimate * router.deadline), _MAX_DEADLINE)
        edits |= _deadline(job, router, seconds, warnings)
    changes = {path: value for path, value in edits.items() if job.get(*path) != value}
    return Decision(queue, "no estimate" if size is None else "size", gpus, size, changes, warnings)


def _reason_to_leave(job: Job, router: RouterSettings) -> str | None:
    if router.target == "kueue" and job.kind == "Volcano Job":
        raise InputError("Kueue cannot queue a Volcano Job. Use the router of a Volcano export.")
    if job.gpus == 0:
        return f"it asks for no {router.gpu_resource}"
    if job.is_part_of_another:
        return "it is part of another object"
    paths = [_KUEUE_QUEUE]
    if router.target == "volcano":
        paths = [_VOLCANO_QUEUE[job.kind], ("metadata", "annotations", _VOLCANO_ANNOTATION)]
        scheduler = job.get("spec", "template", "spec", "schedulerName")
        if scheduler not in (None, "default-scheduler", "volcano"):
            return "it names another scheduler"
    for path in paths:
        named = job.get(*path) or "default"
        # Volcano and Kueue fill in `default` themselves, perhaps before the router is asked.
        if isinstance(named, str) and named != "default" and not _is_ours(named, router.prefix):
            return f"it names the queue {named[:63]}"
    return None


def _is_ours(queue: str, prefix: str) -> bool:
    """True also for the queues of an earlier export."""
    return queue.startswith(f"{prefix}-") and queue[len(prefix) + 1 :][:1].isdigit()


def _to_kueue(queue: str) -> Edits:
    # Kueue's own webhook suspends only the jobs that already name a queue when it sees them.
    return {_KUEUE_QUEUE: queue, ("spec", "suspend"): True}


def _to_volcano(job: Job, queue: str, router: RouterSettings) -> Edits:
    edits: Edits = {_VOLCANO_QUEUE[job.kind]: queue}
    if job.kind == "RayJob":
        edits["metadata", "labels", "ray.io/scheduler-name"] = "volcano"
    elif job.kind == "Job":
        edits["spec", "template", "spec", "schedulerName"] = "volcano"
        if router.config.mode == "gang" and job.get(*_GROUP_SIZE) is None:
            edits[_GROUP_SIZE] = str(job.pods[0].count)
    elif router.config.reclaim and not job.get("spec", "policies"):
        edits["spec", "policies"] = [{"event": "PodEvicted", "action": "RestartJob"}]
        edits["spec", "maxRetry"] = _RETRIES_UNDER_RECLAIM
    return edits


def _resizable(job: Job) -> Pods | None:
    """The job's GPU pods, if they are all alike and their number is ours to set."""
    with_gpus = [pods for pods in job.pods if pods.gpus_each and pods.count]
    return with_gpus[0] if len(with_gpus) == 1 and job.kind != "RayJob" else None


def _resize(job: Job, pods: Pods, cap: float, requested: float) -> Edits:
    count = min(max(int(cap // pods.gpus_each), 1), pods.count)
    edits: Edits = {}
    if count < pods.count:
        edits[*pods.path, "parallelism" if job.kind == "Job" else "replicas"] = count
        edits["metadata", "annotations", hints.REQUESTED_GPUS] = f"{requested:.0f}"
    if job.kind == "Volcano Job":
        edits[*pods.path, "minAvailable"] = 1
        edits["spec", "minAvailable"] = 1 + sum(each.count for each in job.pods if each != pods)
    return edits


def _deadline(job: Job, router: RouterSettings, seconds: int, warnings: list[str]) -> Edits:
    """A deadline on running time, never on waiting time, and never looser than the job's own."""

    def tighter(path: Path) -> int:
        return min(seconds, math.ceil(hints.seconds_in(job.get(*path)) or seconds))

    if router.target == "kueue":
        return {hints.KUEUE_DEADLINE: str(tighter(hints.KUEUE_DEADLINE))}
    if job.kind == "RayJob":
        warnings.append("A RayJob gets no deadline on Volcano, where it would count waiting too.")
        return {}
    paths = [(*pods.path, "template", "spec", "activeDeadlineSeconds") for pods in job.pods]
    return {path: tighter(path) for path in paths}


def _speedup(speedups: Speedups, gpus: float) -> float:
    return float(speedups.at(_MODEL, np.array([gpus]))[0])


def _cap(speedups: Speedups, gpus: float, min_efficiency: float) -> float:
    return float(Kinds(np.array([gpus]), _MODEL, speedups).caps(min_efficiency, 1.0)[0, 0])
