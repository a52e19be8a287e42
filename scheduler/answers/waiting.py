"""Says what a job is waiting for."""

import math
from collections.abc import Iterable
from itertools import islice

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.explanations import dependency_words
from queuetune.scheduler.obstacles import Obstacles, cap_words
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.views import WaitReason

NAMED_JOBS = 10
Why = tuple[WaitReason | None, str, tuple[int, ...]]
"""A reason, a message, and the first few jobs that are waited for."""


def why_it_waits(cluster: Cluster, job: Job, outlook: Outlook, obstacles: Obstacles) -> Why:
    state, spec, rows = job.state, cluster.spec, outlook.rows
    if awaited := state.open_dependencies:
        return "dependencies", f"{dependency_words(awaited[0], len(awaited))}.", _few(awaited)
    if state.allocation > 0:
        starter = "Ray" if spec.backend == "ray" else "its scheduler"
        return "start", f"It has GPUs; {starter} has yet to start it.", ()
    if cap := _share_in_the_way(cluster, job) or next(iter(obstacles.caps(job).values()), None):
        return "limit", cap, ()
    if found := obstacles.reservation(job, wholly=True):
        return *found, ()

    queue, earlier = state.queue_name, rows[: (place := outlook.places[job.id])]
    # A quote's alternatives have later ids than any job.
    in_queue = (earlier["queue"] == state.queue) & (earlier["id"] <= cluster.last_job)
    competes = (earlier["gpus"] > 0) | ~earlier["running"]
    if spec.site:
        # Fair-share, tiers and backfill let it pass some of those that came first.
        competes &= outlook.wait[:place] <= outlook.wait[place]
    if len(ahead := earlier["id"][in_queue & (earlier["allocation"] == 0) & competes]):
        count = "1 job waits" if len(ahead) == 1 else f"{len(ahead):,} jobs wait"
        where = "" if spec.site else f" in queue {queue}"
        return "queue", f"{count} ahead of it{where}.", _few(ahead)
    if spec.mode == "elastic":
        if len(holders := earlier["id"][in_queue]):
            return "gpus", f"Earlier jobs use all of queue {queue}'s share.", _few(holders)
        return "gpus", f"Queue {queue}'s share is less than one GPU.", ()
    if found := obstacles.shortage(job) or obstacles.reservation(job, wholly=False):
        return *found, ()
    free = max(spec.gpus - float(rows["allocation"].sum()), 0)
    if job.spec.gpus <= free + 1e-9:
        message = "The free GPUs are kept for a job of another queue."
        if spec.site:
            message = "The free GPUs are on nodes that it cannot use, or are kept for another job."
        return "reservation", message, ()
    holding = rows["allocation"] > 0
    soonest = rows["id"][holding][outlook.remaining[holding].argsort(kind="stable")]
    message = f"It needs {job.spec.gpus:g} of {spec.gpus} GPUs, with {round(free, 3):g} free."
    return "gpus", message, _few(soonest)


def _few(ids: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(int, islice(ids, NAMED_JOBS)))


def _share_in_the_way(cluster: Cluster, job: Job) -> str | None:
    spec, queue = cluster.spec, job.state.queue
    if (most := spec.in_force.most_gpus(spec.gpus)[queue]) < math.inf:
        used = sum(x.spec.gpus for x in cluster.engaged.values() if x.state.queue == queue)
        if used + job.spec.gpus > most:
            return cap_words(f"Queue {job.state.queue_name} has", "gpus", used, job.spec.gpus)
    return None
