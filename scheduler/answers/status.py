"""Describes a cluster and its jobs as they are now."""

from collections import Counter
from collections.abc import Sequence

from queuetune.scheduler.answers.board import Board, draw_up
from queuetune.scheduler.answers.switches import describe_switch
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import PROMISED_TIMES, Job, JobState
from queuetune.scheduler.views import (
    Allocation,
    Allocations,
    ClusterView,
    Freshness,
    JobEta,
    JobView,
    QueueView,
)
from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.wording import describe_jobs, describe_limits, places_in_line

_AS_IN_STATE = JobView.model_fields.keys() & (
    JobState.__dataclass_fields__.keys() - {"queue", "progress"}
)


def view_cluster(cluster: Cluster, freshness: Freshness | None = None) -> ClusterView:
    spec, rows = cluster.spec, cluster.backlog.at(cluster.now)
    held = (job for job in cluster.blocked.values() if job.state.on_hold and job.spec.gpus)
    on_hold = Counter(job.state.queue for job in held)
    points = spec.in_force.queue_points(spec.site) if spec.site else None
    places = None if points else places_in_line(spec.in_force, spec.target)
    queues = []
    for index, share in enumerate(spec.in_force.shares):
        members = (rows["queue"] == index) & (rows["gpus"] > 0)
        running = int((rows["held"][members] > 0).sum())
        queues.append(
            QueueView(
                name=spec.in_force.queues[index].name,
                description=describe_jobs(spec.in_force, index),
                share=share,
                points=points[index] if points else None,
                place=places[index] if places else None,
                allocation=float(rows["allocation"][members].sum()),
                running=running,
                waiting=int(members.sum()) - running + on_hold[index],
            )
        )
    return ClusterView(
        **{name: value for name, value in spec if name in ClusterView.model_fields},
        name=cluster.name,
        point=spec.expectation.point if spec.expectation else None,
        study=spec.expectation.study if spec.expectation else None,
        models=spec.models,
        limits=tuple(describe_limits(spec.in_force, spec.site)),
        switch=describe_switch(spec),
        startup_seconds=cluster.ledger.startup,
        now=cluster.now,
        freshness=freshness,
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
        if job.spec.gpus
    )
    return Allocations(now=cluster.now, allocations=tuple(allocations))


def view_jobs(cluster: Cluster, jobs: Sequence[Job], board: Board | None = None) -> list[JobView]:
    """Unless a board covers them, the future is played once for all of them, from now."""
    board = board or Board(cluster.now, {})
    if not board.covers(jobs):
        board = draw_up(cluster, jobs, cluster.foresee())
    return [view_job(job, cluster.now, board) for job in jobs]


def view_eta(job: JobView) -> JobEta:
    fields = {name: value for name, value in job if name in JobEta.model_fields}
    why = job.waiting_for.message if job.waiting_for else job.reason
    own = {"id": job.spec.key or str(job.id), "job": job.id, "time_limit": job.spec.time_limit}
    return JobEta(**fields | own, why=why)


def view_job(job: Job, now: float, board: Board) -> JobView:
    spec, state, promise = job.spec, job.state, job.state.promise
    done = state.done_by(now)
    return JobView(
        **{name: getattr(spec, name) for name in ("id", "name", "user", "gpus", "submitted")},
        **{name: getattr(state, name) for name in _AS_IN_STATE},
        **{f"promised_{name}": promise and getattr(promise, name) for name in PROMISED_TIMES},
        queue=state.queue_name,
        state=state.phase,
        progress=1 if state.phase == "finished" else done / expected_total(state.predicted, done),
        prederr=job.prederr,
        spec=spec,
        **board.times(job, now),
    )
