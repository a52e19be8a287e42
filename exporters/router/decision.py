"""Decides a job's queue, and the edits to its manifest that put it there."""

import math

import numpy as np

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.exporters.options import queue_names
from queuetune.exporters.router import hints, kueue_edits, volcano_edits
from queuetune.exporters.router.job_manifest import Edits, JobManifest, Path, Pods, name_of
from queuetune.exporters.router.router_file import RouterSettings
from queuetune.simulator.model.kinds import Kinds
from queuetune.simulator.model.speedups import Speedups

_MAX_DEADLINE = 2**31 - 1
_MODEL = np.array(["job"], dtype=object)


class RoutedJob(Value):
    name: str
    queue: str | None = None
    """In an overlay, its priority class. None if the job was left as it is."""
    reason: str = ""
    gpus: float
    size: float | None = None
    warnings: tuple[str, ...] = ()


def decide(job: JobManifest, router: RouterSettings, *, lenient: bool) -> tuple[RoutedJob, Edits]:
    """If `lenient`, unreadable hints count as absent."""
    left = RoutedJob(name=name_of(job.manifest), gpus=job.gpus)
    target = kueue_edits if router.target == "kueue" else volcano_edits
    if reason := _reason_to_leave(job, router) or target.reason_to_leave(job, router):
        return left.replace(reason=reason), {}
    if reason := _obstacle(job, router) or target.obstacle(job, router):
        return left.replace(reason=reason, warnings=[f"This job is not routed: {reason}."]), {}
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
    index = config.route(size, estimate or math.inf, gpus, speedup / gpus)
    queue = queue_names(config, router.prefix)[index]
    sized = left.replace(gpus=gpus, size=size)
    if router.trial:
        return sized.replace(reason=f"this is a trial; it would go to {queue}"), {}

    edits = target.edits_for(job, queue, router, warnings)
    if config.mode == "elastic" and speedups and (resizable := _resizable(job)):
        cap = Kinds(np.array([gpus]), _MODEL, speedups).caps(config.min_efficiency, 1.0)[0, 0]
        edits |= _resize(job, resizable, cap, gpus)
        # Left with one pod, an honest job takes this long.
        estimate = size and size / _speedup(speedups, resizable.gpus_each)
    if estimate is None:
        warnings.append(f"Without a {hints.ESTIMATE} annotation, the job goes to the last queue.")
    elif router.deadline:
        seconds = min(math.ceil(estimate * router.deadline), _MAX_DEADLINE)
        edits |= _deadline(job, router, seconds, warnings)
    if job.kind == "TrainJob" and job.get(*job.pods[0].path, "numNodes") is None:
        warnings.append("Without trainer.numNodes, the job counts as one node.")
    changes = {path: value for path, value in edits.items() if job.get(*path) != value}
    reason = "no estimate" if size is None else "size"
    return sized.replace(queue=queue, reason=reason, warnings=warnings), changes


def _reason_to_leave(job: JobManifest, router: RouterSettings) -> str | None:
    if job.gpus == 0:
        where = " in trainer.resourcesPerNode" if job.kind == "TrainJob" else ""
        return f"it asks for no {router.gpu_resource}{where}"
    if job.owner:
        return f"it is part of a {job.owner}"
    if router.kinds is not None and job.kind not in router.kinds:
        return f"the export does not route the kind {job.kind}"
    namespace = job.get("metadata", "namespace")
    if namespace and router.namespaces is not None and namespace not in router.namespaces:
        return f"the export does not route the namespace {str(namespace)[:63]}"
    return None


def _obstacle(job: JobManifest, router: RouterSettings) -> str | None:
    whole = router.config.mode == "gang" and not router.overlay
    if whole and router.gpus and job.gpus > router.gpus:
        return f"it needs {job.gpus:g} GPUs at once, and the queues have {router.gpus}"
    return None


def _resizable(job: JobManifest) -> Pods | None:
    """The job's GPU pods, if they are all alike and their number is ours to set."""
    with_gpus = [pods for pods in job.pods if pods.gpus_each and pods.count]
    return with_gpus[0] if len(with_gpus) == 1 and job.kind in ("Job", "Volcano Job") else None


def _resize(job: JobManifest, pods: Pods, cap: float, requested: float) -> Edits:
    count = min(max(int(cap // pods.gpus_each), 1), pods.count)
    edits: Edits = {}
    if count < pods.count:
        edits[*pods.path, "parallelism" if job.kind == "Job" else "replicas"] = count
        edits["metadata", "annotations", hints.REQUESTED_GPUS] = f"{requested:.0f}"
    if job.kind == "Volcano Job":
        edits[*pods.path, "minAvailable"] = 1
        edits["spec", "minAvailable"] = 1 + sum(each.count for each in job.pods if each != pods)
    return edits


def _deadline(job: JobManifest, router: RouterSettings, seconds: int, warnings: list[str]) -> Edits:
    """A deadline on running time, never on waiting time, and never looser than the job's own."""

    def tighter(path: Path) -> int:
        return min(seconds, math.ceil(seconds_in(job.get(*path)) or seconds))

    if router.target == "kueue":
        return {hints.KUEUE_DEADLINE: str(tighter(hints.KUEUE_DEADLINE))}
    if job.kind in ("RayJob", "TrainJob"):
        warnings.append(f"A {job.kind} gets no deadline on Volcano, where waiting would count.")
        return {}
    paths = [(*path, "spec", "activeDeadlineSeconds") for path in job.templates]
    return {path: tighter(path) for path in paths}


def _speedup(speedups: Speedups, gpus: float) -> float:
    return float(speedups.at(_MODEL, np.array([gpus]))[0])
