"""Finish times for jobs that are not submitted: quotes, and another scheduler's snapshot."""

from collections.abc import Mapping

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler.admission import check_width, draft_job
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
from queuetune.scheduler.predictions.calibration import Calibration
from queuetune.scheduler.predictions.outlook import look_ahead
from queuetune.scheduler.predictions.waiting import waiting_for
from queuetune.scheduler.views import Quote, SnapshotPrediction, SnapshotPredictions, WidthQuote


def quote(cluster: Cluster, request: QuoteRequest, ended: Mapping[int, Job]) -> Quote:
    """`ended` holds the request's dependencies that are no longer active."""
    asked = JobRequest(**request.model_dump(exclude={"widths", "time_limits"}))
    others = [_at_width(cluster, asked, width) for width in request.widths]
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
    outlook = cluster.outlook(job)
    place, now = outlook.place(job.id), cluster.now
    wait, jct = float(outlook.wait[place]), float(outlook.remaining[place])
    p90_jct, basis = Calibration(cluster.spec, cluster.ledger, outlook).p90(place)
    return WidthQuote(
        gpus=request.gpus,
        queue=job.state.queue_name,
        predicted_start=now + wait,
        predicted_finish=now + jct,
        predicted_jct=jct,
        p90_finish=now + p90_jct,
        p90_jct=p90_jct,
        p90_basis=basis,
        waiting_for=waiting_for(cluster, job, outlook) if wait > 0 else None,
    )


def predict_snapshot(cluster: Cluster, request: SnapshotRequest) -> SnapshotPredictions:
    """As if these were the cluster's only jobs. Nothing is kept."""
    spec, now = cluster.spec, cluster.now
    backlog = Backlog(spec)
    for number, given in enumerate(request.jobs, 1):
        demand = {name: getattr(given, name) for name in Demand.model_fields}
        try:
            job = draft_job(spec, cluster.ledger, JobSpec(**demand, id=number, submitted=now))
        except InputError as error:
            raise InputError(f"Job {given.id}: {error}") from None
        job.state.done = given.elapsed * job.state.full_rate
        job.state.held = job.state.allocation = given.gpus if given.running else 0.0
        backlog.put(job)
    outlook = look_ahead(spec, backlog, backlog.at(now), now, cluster.ledger.startup, {})
    calibration = Calibration(spec, cluster.ledger, outlook)
    predictions = []
    for place, given in enumerate(request.jobs):
        p90, basis = calibration.p90(place)
        predictions.append(
            SnapshotPrediction(
                id=given.id,
                queue=spec.config.queues[outlook.rows["queue"][place]].name,
                predicted_start=None if given.running else now + outlook.wait[place],
                predicted_finish=now + outlook.remaining[place],
                p90_finish=now + p90,
                p90_basis=basis,
            )
        )
    return SnapshotPredictions(now=now, jobs=tuple(predictions))
