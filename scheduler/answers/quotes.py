"""Finish times for jobs that are not submitted: quotes, and another scheduler's snapshot."""

from collections.abc import Mapping

from queuetune.base.errors import ConflictError, InputError
from queuetune.base.stopping import current_stop
from queuetune.scheduler.admission import check_width, draft_job
from queuetune.scheduler.answers.waiting import waiting_for
from queuetune.scheduler.backlog import Backlog
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import (
    Demand,
    Job,
    JobRequest,
    JobSpec,
    QuoteRequest,
    SnapshotRequest,
)
from queuetune.scheduler.predictions.outlook import Present
from queuetune.scheduler.predictions.promises import Foresight
from queuetune.scheduler.views import Quote, SnapshotPrediction, SnapshotPredictions, WidthQuote


def quote(cluster: Cluster, request: QuoteRequest, ended: Mapping[int, Job]) -> Quote:
    """`ended` holds the request's dependencies that are no longer active."""
    asked = JobRequest(**request.model_dump(exclude={"widths", "time_limits"}))
    others = [_at_width(cluster, asked, width) for width in request.widths]
    others += [asked.replace(time_limit=limit) for limit in request.time_limits]
    first, *alternatives = (_quote(cluster, one, ended) for one in (asked, *others))
    return Quote(**dict(first), alternatives=tuple(alternatives))


def _at_width(cluster: Cluster, request: JobRequest, gpus: float) -> JobRequest:
    """The same work on another number of GPUs."""
    check_width(cluster.spec, gpus)
    speedup = cluster.spec.speedup
    slower = speedup(request.model, request.gpus) / speedup(request.model, gpus)
    return request.replace(
        gpus=gpus,
        duration=request.duration and request.duration * slower,
        time_limit=request.time_limit and request.time_limit * slower,
    )


def _quote(cluster: Cluster, request: JobRequest, ended: Mapping[int, Job]) -> WidthQuote:
    job = cluster.draft(request, ended)
    if not job.unfinished:
        raise ConflictError(f"This job could never run. {job.state.reason}")
    current_stop().check()
    seen, now = cluster.foresee(job), cluster.now
    times, waits = seen.of(job.id), seen.outlook.wait[seen.outlook.place(job.id)] > 0
    return WidthQuote(
        gpus=request.gpus,
        time_limit=request.time_limit,
        queue=job.state.queue_name,
        predicted_start=now + times.wait,
        predicted_finish=now + times.remaining,
        predicted_jct=times.remaining,
        p90_start=now + times.p90_wait,
        p90_finish=now + times.p90_remaining,
        p90_jct=times.p90_remaining,
        p90_basis=times.basis,
        waiting_for=waiting_for(cluster, job, seen.outlook) if waits else None,
    )


def predict_snapshot(cluster: Cluster, request: SnapshotRequest) -> SnapshotPredictions:
    """As if these were the cluster's only jobs. Nothing is kept."""
    spec, now = cluster.spec, cluster.now
    backlog = Backlog(spec)
    for number, given in enumerate(request.jobs, 1):
        demand = {name: getattr(given, name) for name in Demand.model_fields}
        try:
            job = draft_job(
                spec, cluster.ledger, JobSpec(**demand, id=number, submitted=now), cluster.learned
            )
        except InputError as error:
            raise InputError(f"Job {given.id}: {error}") from None
        job.state.done = given.elapsed * job.state.full_rate
        job.state.held = job.state.allocation = given.gpus if given.running else 0.0
        job.state.started = now - given.elapsed if given.running else None
        backlog.put(job)
    seen = Foresight(Present(spec, cluster.ledger, backlog, backlog.at(now), now), cluster.learned)
    predictions = []
    for place, given in enumerate(request.jobs):
        times = seen.of(place + 1)
        predictions.append(
            SnapshotPrediction(
                id=given.id,
                queue=spec.config.queues[seen.outlook.rows["queue"][place]].name,
                predicted_start=None if given.running else now + times.wait,
                predicted_finish=now + times.remaining,
                p90_start=None if given.running else now + times.p90_wait,
                p90_finish=now + times.p90_remaining,
                p90_basis=times.basis,
            )
        )
    return SnapshotPredictions(now=now, jobs=tuple(predictions))
