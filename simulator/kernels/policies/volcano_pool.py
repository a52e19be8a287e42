"""Volcano on a pool that our queues have to themselves, where they borrow what others deserve."""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import entry, implements, inline, kernel
from queuetune.simulator.kernels.capacity.pool import can_start, free_gpus
from queuetune.simulator.kernels.hooks import decide, hides_newcomer, may_disturb
from queuetune.simulator.kernels.lines import first_within
from queuetune.simulator.kernels.policies.teams import below
from queuetune.simulator.kernels.policies.turns import (
    evict,
    line_hides_newcomer,
    open_queues,
    start_candidate,
)
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import NO_JOB, NO_QUEUE, World


class VolcanoPool(NamedTuple):
    """The queues' quotas are what they deserve."""

    reclaim: bool


@entry
def simulate_volcano_pool(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(hides_newcomer, VolcanoPool)
def _hides_newcomer(w: World, job: int) -> bool:
    return line_hides_newcomer(w, job, True)


@implements(may_disturb, VolcanoPool)
def _may_disturb(w: World) -> bool:
    return bool(w.scheduler.reclaim)


@implements(decide, VolcanoPool)
def _decide(w: World) -> None:
    _start_all(w, False)
    if w.scheduler.reclaim:
        _start_all(w, True)
        # An evicted job may still get GPUs that are left at the end.
        _start_all(w, False)


@kernel
def _start_all(w: World, evicting: bool) -> None:
    """Start what can be started. Nothing is reserved for a job that cannot."""
    open_queues(w)
    while evicting or free_gpus(w) > w.rules.slack:
        index = _least_served(w, math.inf if evicting else free_gpus(w))
        if index == NO_QUEUE:
            return
        job = w.line[w.scratch.cursor[index]]
        if can_start(w, job) or (evicting and evict(w, _choose_victims(w, index, job))):
            start_candidate(w, index)
        else:
            w.records.tally.effort += 1
            w.scratch.cursor[index] += 1


@inline
def _least_served(w: World, room: float) -> int:
    """The open queue whose turn it is; of equals, the older. Jobs wider than `room` are skipped."""
    cursor, best, least = w.scratch.cursor, NO_QUEUE, math.inf
    for index in range(w.rules.queues):
        queue = w.queue[index]
        cursor[index] = first_within(w, cursor[index], queue.last, room + w.rules.slack)
        share = _share(w, index, queue.used)
        if cursor[index] < queue.last and below(share, least):
            best, least = index, share
    return best


@inline
def _share(w: World, index: int, used: float) -> float:
    return float(used / w.queues.quota[index]) if used > w.rules.slack else 0.0


@kernel
def _choose_victims(w: World, index: int, job: int) -> int:
    """Put in `scratch.chosen` the borrowers to evict for this job, and return how many.

    There are none unless the job's queue deserves the GPUs, and they free enough.
    """
    slack, used, victims = w.rules.slack, w.scratch.queue_gpus, w.scratch.chosen
    if w.queue[index].used + w.jobs.gpus[job] > w.queues.quota[index] + slack:
        return 0
    for other in range(w.rules.queues):
        used[other] = w.queue[other].used
    missing, count = w.jobs.gpus[job] - free_gpus(w), 0
    while missing > slack:
        victim = _next_victim(w)
        if victim == NO_JOB:
            break
        w.scratch.wanted[victim] = 1.0
        used[w.jobs.queue[victim]] -= w.jobs.gpus[victim]
        missing -= w.jobs.gpus[victim]
        victims[count] = victim
        count += 1
    for place in range(count):
        w.scratch.wanted[victims[place]] = 0.0
    return 0 if missing > slack else count


@inline
def _next_victim(w: World) -> int:
    """Of the queue that is furthest above what it deserves, the job that started last."""
    used, best, greatest = w.scratch.queue_gpus, NO_JOB, 0.0
    for slot in range(w.clock.running):
        job = w.running[slot]
        index = w.jobs.queue[job]
        if used[index] <= w.queues.quota[index] + w.rules.slack or w.scratch.wanted[job] > 0:
            continue
        share = _share(w, index, used[index])
        if below(greatest, share) or (not below(share, greatest) and _started_later(w, job, best)):
            best, greatest = job, share
    w.records.tally.effort += w.clock.running // 2
    return best


@inline
def _started_later(w: World, job: int, other: int) -> bool:
    at, other_at = w.progress[job].resumed_at, w.progress[other].resumed_at
    return bool(at > other_at or (at == other_at and job > other))
