"""When a job that has arrived becomes eligible: after its dependencies and its release time."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.lines import enqueue, precedes, sift_down
from queuetune.simulator.kernels.progress import count_demand
from queuetune.simulator.kernels.state import FINISHED, World


@kernel
def join(w: World, job: int) -> None:
    """Take in a job that has just arrived."""
    count_demand(w, job, 1)
    w.clock.arrived = max(w.clock.arrived, job + 1)
    jobs = w.jobs
    if job > 0 and jobs.gpus[job] == jobs.gpus[job - 1]:
        jobs.as_wide[job] = jobs.as_wide[job - 1]
        if jobs.estimate[job] == jobs.estimate[job - 1]:
            jobs.alike[job] = jobs.alike[job - 1]
    if w.rules.by_job:
        w.blockers[job] = 0
    if w.rules.gated:
        table = w.dependencies
        for place in range(table.first_before[job], table.first_before[job + 1]):
            other = table.before[place]
            w.blockers[job] += other >= w.clock.oldest and w.blockers[other] != FINISHED
        if w.blockers[job] > 0:
            return
        if w.jobs.release[job] > w.clock.now:
            release_at(w, w.jobs.release[job], job)
            return
    enqueue(w, job, w.jobs.release[job])


@kernel
def leave(w: World, job: int) -> None:
    """Note that a job has finished, and free those that depended on it."""
    clock, table = w.clock, w.dependencies
    w.blockers[job] = FINISHED
    while clock.oldest < clock.arrived and w.blockers[clock.oldest] == FINISHED:
        clock.oldest += 1
    if not w.rules.gated:
        return
    for place in range(table.first_after[job], table.first_after[job + 1]):
        other = table.after[place]
        # On a live cluster a job may be running, or even be over, before its dependency is.
        if clock.oldest <= other < clock.arrived and w.blockers[other] > 0:
            w.blockers[other] -= 1
            if w.blockers[other] == 0:
                release_at(w, max(clock.now, w.jobs.release[other]), other)


@inline
def next_release(w: World) -> float:
    return float(w.releases[0].rank) if w.clock.releases > 0 else math.inf


@kernel
def release_jobs(w: World, until: float) -> None:
    while next_release(w) <= until:
        time, job = w.releases[0].rank, w.releases[0].job
        w.clock.releases -= 1
        move(w.releases, 0, w.releases, w.clock.releases, 1)
        sift_down(w.releases, 0, w.clock.releases)
        enqueue(w, job, time)


@kernel
def release_at(w: World, time: float, job: int) -> None:
    heap, place = w.releases, w.clock.releases
    w.clock.releases += 1
    while place > 0:
        parent = heap[(place - 1) // 2]
        if precedes(parent.rank, parent.job, time, job):
            break
        heap[place].rank, heap[place].job = parent.rank, parent.job
        place = (place - 1) // 2
    heap[place].rank, heap[place].job = time, job
