"""Finish times for jobs that are not submitted: quotes, and another scheduler's snapshot."""

from collections.abc import Mapping

from queuetune.base.errors import ConflictError, InputError
from queuetune.base.stopping import current_stop
from queuetune.base.words import counted
from queuetune.scheduler.admission import check_amounts, check_width
from queuetune.scheduler.answers.waiting import why_it_waits
from queuetune.scheduler.backlog import Backlog
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Demand, Job, JobRequest, JobSpec, QuoteRequest, SnapshotRequest
from queuetune.scheduler.obstacles import Obstacles
from queuetune.scheduler.predictions.outlook import Present
from queuetune.scheduler.predictions.promises import Foresight
from queuetune.scheduler.views import (
    Quote,
    SnapshotPrediction,
    SnapshotPredictions,
    WaitingFor,
    WidthQuote,
    preemptible,
)


def quote(cluster: Cluster, request: QuoteRequest, ended: Mapping[int, Job]) -> Quote:
    """`ended` holds the request's dependencies that are no longer active."""
    asked = JobRequest(**request.model_dump(exclude={"widths", "time_limits"}))
    others = [_at_width(cluster, asked, width) for width in request.widths]
    others += [asked.replace(time_limit=limit) for limit in request.time_limits]
    obstacles = Obstacles(cluster)
    first, *alternatives = (_quote(cluster, one, ended, obstacles) for one in (asked, *others))
    return Quote(**dict(first), alternatives=tuple(alternatives))


def _at_width(cluster: Cluster, request: JobRequest, gpus: float) -> JobRequest:
    """The same work on another number of GPUs, each with as many CPUs and as much memory."""
    check_width(cluster.spec, gpus)
    speedup = cluster.spec.speedup
    slower = speedup(request.model, request.gpus) / speedup(request.model, gpus)
    scaled = request.replace(
        gpus=gpus,
        cpus=request.cpus and request.cpus * gpus / request.gpus,
        memory=request.memory and request.memory * gpus / request.gpus,
        duration=request.duration and request.duration * slower,
        time_limit=request.time_limit and request.time_limit * slower,
    )
    check_amounts(cluster.spec, scaled, f"On {counted(gpus, 'GPU')}, the job")
    return scaled


def _quote(
    cluster: Cluster, request: JobRequest, ended: Mapping[int, Job], obstacles: Obstacles
) -> WidthQuote:
    job = cluster.draft(request, ended)
    if not job.unfinished:
        raise ConflictError(f"This job could never run. {job.state.reason}")
    current_stop().check()
    seen, waiting_for = cluster.foresee(job), None
    times = seen.of(job.id)
    if seen.outlook.wait[seen.outlook.places[job.id]] > 0:
        reason, message, jobs = why_it_waits(cluster, job, seen.outlook, obstacles)
        waiting_for = WaitingFor(reason=reason, message=message, jobs=jobs)
    return WidthQuote(
        **times.counted_from(cluster.now),
        gpus=request.gpus,
        time_limit=request.time_limit,
        queue=job.state.queue_name,
        predicted_jct=times.remaining,
        p90_jct=times.p90_remaining,
        waiting_for=waiting_for,
        cpus=request.cpus,
        memory=request.memory,
        preemptible=preemptible(cluster.spec.preemption_of(request)),
    )


def predict_snapshot(cluster: Cluster, request: SnapshotRequest) -> SnapshotPredictions:
    """As if these were the cluster's only jobs. Nothing is kept."""
    spec, now = cluster.spec, cluster.now
    backlog = Backlog(spec)
    for number, given in enumerate(request.jobs, 1):
        demand = {name: getattr(given, name) for name in Demand.model_fields}
        try:
            job = cluster.estimated(JobSpec(**demand, id=number, submitted=now))
        except InputError as error:
            raise InputError(f"Job {given.id}: {error}") from None
        if not (given.gpus or spec.terms.competes(job.spec)):
            continue
        job.state.phase = "running" if given.running else "waiting"
        job.state.done = given.elapsed * job.state.full_rate
        job.state.held = job.state.allocation = given.gpus if given.running else 0.0
        job.state.started = now - given.elapsed if given.running else None
        backlog.put(job)
    seen = Foresight(Present(spec, cluster.ledger, backlog, backlog.at(now), now), cluster.learned)
    predictions = []
    for number, given in enumerate(request.jobs, 1):
        if not given.gpus:
            continue
        times = seen.of(number).counted_from(now, waits=not given.running)
        times["preemptible"] = preemptible(spec.preemption_of(given))
        queue = spec.in_force.queues[seen.outlook.rows["queue"][seen.outlook.places[number]]]
        predictions.append(SnapshotPrediction(id=given.id, queue=queue.name, **times))
    return SnapshotPredictions(now=now, jobs=tuple(predictions))
