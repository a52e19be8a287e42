"""Gang WFQ: whole jobs, an EASY reservation for the first that is blocked, optional eviction."""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import entry, implements, kernel
from queuetune.simulator.kernels.capacity.pool import free_gpus
from queuetune.simulator.kernels.hooks import decide, hides_newcomer, may_disturb
from queuetune.simulator.kernels.lines import precedes
from queuetune.simulator.kernels.policies.shares import update_shares
from queuetune.simulator.kernels.policies.turns import (
    evict,
    line_hides_newcomer,
    make_room,
    next_queue,
    start_with_reservation,
)
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import BACKFILL_ALL, NO_JOB, NO_QUEUE, World


class GangWfq(NamedTuple):
    backfill: int
    reclaim: bool


@entry
def simulate_gang_wfq(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(may_disturb, GangWfq)
def _may_disturb(w: World) -> bool:
    return bool(w.scheduler.reclaim)


@implements(decide, GangWfq)
def _decide(w: World) -> None:
    start_with_reservation(w)


@implements(hides_newcomer, GangWfq)
def _hides_newcomer(w: World, job: int) -> bool:
    return line_hides_newcomer(w, job, w.scheduler.backfill == BACKFILL_ALL)


@implements(next_queue, GangWfq)
def _neediest_queue(w: World) -> int:
    """The open queue with the fewest GPUs in use for its weight; then the earlier candidate."""
    best, best_usage, best_job = NO_QUEUE, math.inf, 0
    for index in range(w.rules.queues):
        queue, place = w.queue[index], w.scratch.cursor[index]
        if place < queue.last:
            usage = queue.used / w.queues.weight[index]
            # Usages that are equal on paper must tie, however the division rounds.
            if abs(usage - best_usage) <= 1e-12 * usage:
                usage = best_usage
            if precedes(usage, w.line[place], best_usage, best_job):
                best, best_usage, best_job = index, usage, w.line[place]
    return best


@implements(make_room, GangWfq)
def _make_room(w: World, index: int, job: int) -> bool:
    return _reclaim(w, index, job)


@kernel
def _reclaim(w: World, index: int, job: int) -> bool:
    """Evict the latest jobs of queues above their share, if that makes room for this job."""
    update_shares(w)
    slack, gpus = w.rules.slack, w.jobs.gpus[job]
    if w.queue[index].used + gpus > w.queue[index].share + slack:
        return False
    excess, running, victims = w.scratch.queue_gpus, w.scratch.queue_jobs, w.scratch.chosen
    for other in range(w.rules.queues):
        excess[other] = w.queue[other].used - w.queue[other].share
        running[other] = w.queue[other].running
    missing, count, before = gpus - free_gpus(w), 0, 2**31
    while missing > slack:
        victim = NO_JOB
        for slot in range(w.clock.running):
            rival = w.running[slot]
            other = w.jobs.queue[rival]
            if victim < rival < before and excess[other] > slack and running[other] > 1:
                victim = rival
        w.records.tally.effort += w.clock.running // 4
        if victim == NO_JOB:
            return False
        excess[w.jobs.queue[victim]] -= w.jobs.gpus[victim]
        running[w.jobs.queue[victim]] -= 1
        missing -= w.jobs.gpus[victim]
        victims[count] = victim
        count += 1
        before = victim
    return evict(w, count)
