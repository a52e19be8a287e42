"""Describes a cluster and its jobs as they are now."""

from collections.abc import Sequence
from typing import Any

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.predictions.promises import foresee
from queuetune.scheduler.predictions.waiting import waiting_for
from queuetune.scheduler.views import Allocation, Allocations, ClusterView, JobView, QueueView
from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.wording import describe_jobs


def view_cluster(cluster: Cluster) -> ClusterView:
    spec, rows = cluster.spec, cluster.backlog.at(cluster.now)
    queues = []
    for index, share in enumerate(spec.config.shares):
        members = rows["queue"] == index
        running = int((rows["held"][members] > 0).sum())
        queues.append(
            QueueView(
                name=spec.config.queues[index].name,
                description=describe_jobs(spec.config, index),
                share=share,
                allocation=float(rows["allocation"][members].sum()),
                running=running,
                waiting=int(members.sum()) - running,
            )
        )
    return ClusterView(
        **{name: value for name, value in spec if name in ClusterView.model_fields},
        name=cluster.name,
        point=spec.expectation.point if spec.expectation else None,
        study=spec.expectation.study if spec.expectation else None,
        models=tuple(spec.speedups),
        startup_seconds=cluster.ledger.startup,
        now=cluster.now,
        gpus_in_use=cluster.gpus_in_use,
        running=sum(queue.running for queue in queues),
        waiting=sum(queue.waiting for queue in queues),
        queues=tuple(queues),
    )


def view_allocations(cluster: Cluster) -> Allocations:
    allocations = (
        Allocation(
            job=id_,
            key=job.spec.key,
            queue=job.state.queue_name,
            allocation=job.state.allocation,
            held=job.state.held,
        )
        for id_, job in sorted(cluster.engaged.items())
    )
    return Allocations(now=cluster.now, allocations=tuple(allocations))


def view_jobs(cluster: Cluster, jobs: Sequence[Job]) -> list[JobView]:
    """The future is played once for all of them, from now, so no prediction lies in the past."""
    predictions: dict[int, dict[str, Any]] = {}
    if unfinished := [job for job in jobs if job.unfinished]:
        seen, now = foresee(cluster), cluster.now
        for job in unfinished:
            times, age, waits = seen.of(job.id), now - job.spec.submitted, job.state.held == 0
            predictions[job.id] = {
                "waiting_for": waiting_for(cluster, job, seen.outlook) if waits else None,
                "predicted_start": now + times.wait if waits else None,
                "p90_start": now + times.p90_wait if waits else None,
                "predicted_finish": now + times.remaining,
                "predicted_jct": age + times.remaining,
                "p90_finish": now + times.p90_remaining,
                "p90_jct": age + times.p90_remaining,
                "p90_basis": times.basis,
            }
    return [_view_job(job, cluster.now, predictions.get(job.id, {})) for job in jobs]


def _view_job(job: Job, now: float, prediction: dict[str, Any]) -> JobView:
    spec, state, promise = job.spec, job.state, job.state.promise
    done = state.done_by(now)
    return JobView(
        id=spec.id,
        name=spec.name,
        user=spec.user,
        gpus=spec.gpus,
        queue=state.queue_name,
        state=state.phase,
        reason=state.reason,
        submitted=spec.submitted,
        started=state.started,
        ended=state.ended,
        allocation=state.allocation,
        held=state.held,
        progress=1 if state.phase == "finished" else done / expected_total(state.predicted, done),
        attempts=state.attempts,
        preemptions=state.preemptions,
        handbacks=state.handbacks,
        last_scheduled=state.last_scheduled,
        open_dependencies=tuple(state.open_dependencies),
        promised_finish=promise.finish if promise else None,
        promised_p90_finish=promise.p90_finish if promise else None,
        promised_start=promise.start if promise else None,
        promised_p90_start=promise.p90_start if promise else None,
        prederr=job.prederr,
        spec=spec,
        **prediction,
    )
