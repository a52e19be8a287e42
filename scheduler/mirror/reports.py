"""Follows what an outside scheduler says that it did, one job at a time."""

import math

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import MIN_RUN_SECONDS, Job, Report

_SLACK = 1e-6


def take_report(cluster: Cluster, job: Job, report: Report) -> None:
    """A report may be sent twice with no harm, and late if it says when it happened."""
    state, event = job.state, report.event
    if event != "progress":
        if cluster.spec.backend == "ray":
            raise ConflictError(
                f"Cluster {cluster.name} runs its jobs itself, and takes only reports of progress."
            )
        cluster.refuse_if_watched("Send the whole queue, or a report of progress.")
    at = None if report.at is None else min(report.at, cluster.now)
    if at is not None and _is_outdated(job, event, at):
        return
    time = cluster.now if at is None else max(at, state.since)
    if event == "requeued":
        _requeue(cluster, job, time)
    elif not job.unfinished:
        _after_end(cluster, job, report, at)
    elif event == "progress":
        _progress(cluster, job, report.progress or 1, time, at)
    elif event == "changed":
        state.limit_changed = cluster.now if at is None else at
        cluster.revise(job, time_limit=report.time_limit)
        cluster.decide()
    elif event == "started":
        _start(cluster, job, report.gpus, at)
    elif event == "stopped":
        _stop(cluster, job, time, at)
    elif event == "failed":
        cluster.end(job, "failed", report.reason or "Its scheduler reported a failure.", time)
    elif state.started is None and at is None:
        raise ConflictError(
            f"Job {job.id} has not started. Report its start first, or say `at` what time it ended."
        )
    else:
        cluster.end(job, "finished", None, time if at is None or state.started is not None else at)


def _is_outdated(job: Job, event: str, at: float) -> bool:
    """Whether something that happened later has been reported already."""
    state = job.state
    if state.requeued is not None and at < state.requeued + (event != "started") * _SLACK:
        return True
    if event in ("progress", "changed"):
        latest = state.progress_reported if event == "progress" else state.limit_changed
        return latest is not None and at <= latest
    if event in ("finished", "failed"):
        return False
    if state.reported is not None and at < state.reported:
        return True
    # Within one instant a job is stopped before it starts again, and starts only once.
    if event == "started":
        return state.held == 0 and at == state.resumed and job.unfinished
    return at == state.resumed and state.attempts > 1


def _after_end(cluster: Cluster, job: Job, report: Report, at: float | None) -> None:
    state, event = job.state, report.event
    assert state.ended is not None
    if event == "started" and at is not None and state.phase != "cancelled":
        if at > state.ended:
            _require_room(cluster, job, report.gpus or job.spec.gpus, at)
            _requeue(cluster, job, state.ended)
            _start(cluster, job, report.gpus, at)
        elif state.started is None:
            _move_submission(cluster, job, at)
            state.started = state.resumed = at
            state.attempts, state.done = 1, (state.ended - at) * state.full_rate
            cluster.update(job)
    elif event in ("finished", "failed") and event != state.phase:
        raise ConflictError(f"Job {job.id} has ended already ({state.phase}).")
    elif event == "started" and state.started is None:
        raise ConflictError(f"Job {job.id} has ended already ({state.phase}), so stop it.")


def _progress(cluster: Cluster, job: Job, progress: float, time: float, at: float | None) -> None:
    state = job.state
    if state.started is None:
        raise ConflictError(f"Job {job.id} has not started. Report its start first.")
    repeated = at is None and progress <= (state.progress or 0)
    if not repeated and (done := state.done_by(time)) > 0:
        state.progress, state.progress_reported = progress, at
        state.predicted = max(done / progress, MIN_RUN_SECONDS)
        cluster.update(job)


def _start(cluster: Cluster, job: Job, gpus: float | None, at: float | None) -> None:
    state = job.state
    gpus, time = gpus or state.allocation or job.spec.gpus, cluster.now if at is None else at
    if state.phase == "blocked":
        waited = ", ".join(map(str, state.open_dependencies[:10]))
        raise ConflictError(f"Job {job.id} depends on unfinished jobs ({waited}). End those first.")
    _require_room(cluster, job, gpus, time)
    if state.started is None and state.requeued is None:
        _move_submission(cluster, job, time)
    if state.held == 0 or gpus != state.held:
        state.reported = at if at is not None else state.reported
    state.attempts += state.held == 0
    _hold(cluster, job, gpus, max(time, state.since, state.released or 0))


def _require_room(cluster: Cluster, job: Job, gpus: float, time: float) -> None:
    width, total = job.spec.gpus, cluster.spec.gpus
    if gpus > width + _SLACK or (cluster.spec.mode == "gang" and gpus < width - _SLACK):
        raise InputError(f"Job {job.id} is {width:g} GPUs wide, so it cannot run on {gpus:g}.")
    # A job that ran between two polls may have had the GPUs of one that started after it.
    then = (other for other in cluster.engaged.values() if other.state.since <= time)
    free = max(total - sum(other.occupied for other in then), 0)
    if gpus - job.state.held > free + _SLACK:
        raise ConflictError(
            f"Only {free:g} of the cluster's {total} GPUs are free, so job {job.id} cannot "
            f"hold {gpus:g}. Report the jobs that stopped or ended first."
        )


def _move_submission(cluster: Cluster, job: Job, start: float) -> None:
    """A job that ran before it was submitted here was really submitted by then."""
    state, earlier = job.state, job.spec.submitted - start
    if earlier > 0:
        state.promise = state.promise and state.promise.moved(-earlier)
        state.released, state.since = start, start
        cluster.revise(job, submitted=start)


def _stop(cluster: Cluster, job: Job, time: float, at: float | None) -> None:
    state = job.state
    if at is not None and at != state.reported:
        state.reported = at
        cluster.update(job)
    if state.held > 0:
        state.handbacks += state.allocation > 0
        state.progress = None
        _hold(cluster, job, 0.0, time)


def _requeue(cluster: Cluster, job: Job, time: float) -> None:
    """It waits again, and will run from its beginning."""
    state = job.state
    if job.unfinished and state.held == 0 and state.done == 0:
        return
    if state.phase == "cancelled" or state.open_dependencies:
        raise ConflictError(f"Job {job.id} was ended here ({state.phase}). Submit it again.")
    cluster.reopen(job, time)
    state.done = state.debt = 0.0
    state.requeued, state.progress = time, None
    cluster.revise(job)
    cluster.decide()


def _hold(cluster: Cluster, job: Job, gpus: float, time: float) -> None:
    cluster.hold(job, gpus, time)
    if math.isclose(gpus, job.state.allocation, abs_tol=_SLACK):
        return
    # The scheduler went its own way, so decide again from what really runs.
    for other in list(cluster.engaged.values()):
        if other.state.allocation != other.state.held:
            cluster.allocate(other, other.state.held)
    cluster.decide()
