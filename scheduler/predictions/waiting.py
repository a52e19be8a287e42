"""Says what a job is waiting for."""

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.views import WaitingFor

NAMED_JOBS = 10


def waiting_for(cluster: Cluster, job: Job, outlook: Outlook) -> WaitingFor:
    state, spec, rows = job.state, cluster.spec, outlook.rows
    if state.open_dependencies:
        first, *rest = state.open_dependencies
        more = f" and {len(rest):,} more" if rest else ""
        return WaitingFor(
            reason="dependencies",
            message=f"It depends on job {first}{more}.",
            jobs=tuple(state.open_dependencies[:NAMED_JOBS]),
        )
    if state.allocation > 0:
        starter = "Ray" if spec.backend == "ray" else "its scheduler"
        return WaitingFor(reason="start", message=f"It has GPUs; {starter} has yet to start it.")

    queue = state.queue_name
    earlier = rows[: outlook.place(job.id)]
    in_queue = earlier["queue"] == state.queue
    ahead = earlier["id"][in_queue & (earlier["allocation"] == 0)]
    if len(ahead):
        count = "1 job waits" if len(ahead) == 1 else f"{len(ahead):,} jobs wait"
        return WaitingFor(
            reason="queue",
            message=f"{count} ahead of it in queue {queue}.",
            jobs=tuple(ahead[:NAMED_JOBS].tolist()),
        )
    if spec.mode == "elastic":
        holders = earlier["id"][in_queue]
        if len(holders):
            message = f"Earlier jobs use all of queue {queue}'s share."
        else:
            message = f"Queue {queue}'s share is less than one GPU."
        return WaitingFor(reason="gpus", message=message, jobs=tuple(holders[:NAMED_JOBS].tolist()))
    free = max(spec.gpus - float(rows["allocation"].sum()), 0)
    if job.spec.gpus <= free + 1e-9:
        return WaitingFor(
            reason="reservation", message="The free GPUs are kept for a job of another queue."
        )
    holding = rows["allocation"] > 0
    soonest = rows["id"][holding][outlook.remaining[holding].argsort(kind="stable")]
    return WaitingFor(
        reason="gpus",
        message=f"It needs {job.spec.gpus:g} of {spec.gpus} GPUs, with {round(free, 3):g} free.",
        jobs=tuple(soonest[:NAMED_JOBS].tolist()),
    )
