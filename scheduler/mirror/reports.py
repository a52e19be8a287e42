"""Follows what an outside scheduler says that it did."""

import math

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import MIN_RUN_SECONDS, Job, Report

_SLACK = 1e-6


def take_report(cluster: Cluster, job: Job, report: Report) -> None:
    """A report may be sent twice with no harm."""
    state, event = job.state, report.event
    if cluster.spec.backend == "ray" and event != "progress":
        raise ConflictError(
            f"Cluster {cluster.name} runs its jobs itself, and takes only reports of progress."
        )
    if event == state.phase or (event == "stopped" and state.held == 0):
        return
    if not job.unfinished:
        raise ConflictError(f"Job {job.id} has ended already ({state.phase}).")
    time = cluster.now if report.at is None else min(max(report.at, state.since), cluster.now)
    if event == "failed":
        cluster.end(job, "failed", report.reason or "Its scheduler reported a failure.", time)
    elif event == "started":
        _start(cluster, job, report.gpus or state.allocation or job.spec.gpus, time)
    elif state.started is None:
        raise ConflictError(f"Job {job.id} has not started. Report its start first.")
    elif event == "finished":
        cluster.end(job, "finished", None, time)
    elif event == "stopped":
        state.handbacks += state.allocation > 0
        _hold(cluster, job, 0.0, time)
    elif report.progress and state.done_by(time) > 0:
        state.predicted = max(state.done_by(time) / report.progress, MIN_RUN_SECONDS)
        cluster.update(job)


def _start(cluster: Cluster, job: Job, gpus: float, time: float) -> None:
    width, total = job.spec.gpus, cluster.spec.gpus
    if job.state.phase == "blocked":
        waited = ", ".join(map(str, job.state.open_dependencies[:10]))
        raise ConflictError(f"Job {job.id} depends on unfinished jobs ({waited}). End those first.")
    if gpus > width + _SLACK or (cluster.spec.mode == "gang" and gpus < width - _SLACK):
        raise InputError(f"Job {job.id} is {width:g} GPUs wide, so it cannot run on {gpus:g}.")
    free = total - cluster.gpus_in_use
    if gpus - job.state.held > max(free, 0) + _SLACK:
        raise ConflictError(
            f"Only {max(free, 0):g} of the cluster's {total} GPUs are free, so job {job.id} cannot "
            f"hold {gpus:g}. Report the jobs that stopped or ended first."
        )
    job.state.attempts += job.state.held == 0
    _hold(cluster, job, gpus, max(time, job.state.released or time))


def _hold(cluster: Cluster, job: Job, gpus: float, time: float) -> None:
    cluster.hold(job, gpus, time)
    if math.isclose(gpus, job.state.allocation, abs_tol=_SLACK):
        return
    # The scheduler went its own way, so decide again from what really runs.
    for other in list(cluster.engaged.values()):
        if other.state.allocation != other.state.held:
            cluster.allocate(other, other.state.held)
    cluster.decide()
