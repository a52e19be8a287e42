"""Slurm on a pool that our queues have to themselves: a QOS for each, with priorities or caps."""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import entry, implements, inline
from queuetune.simulator.kernels.hooks import decide, hides_newcomer, may_disturb
from queuetune.simulator.kernels.lines import first_within, precedes
from queuetune.simulator.kernels.policies.turns import (
    line_hides_newcomer,
    next_queue,
    start_with_reservation,
)
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import BACKFILL_ALL, NO_QUEUE, World


class SlurmPool(NamedTuple):
    """The queues' weights are their priorities."""

    backfill: int
    capped: bool
    """Whether no queue may use more than its quota."""
    reclaim: bool = False


@entry
def simulate_slurm_pool(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(may_disturb, SlurmPool)
def _may_disturb(w: World) -> bool:
    return False


@implements(decide, SlurmPool)
def _decide(w: World) -> None:
    start_with_reservation(w)


@implements(hides_newcomer, SlurmPool)
def _hides_newcomer(w: World, job: int) -> bool:
    return line_hides_newcomer(w, job, w.scheduler.backfill == BACKFILL_ALL or w.scheduler.capped)


@implements(next_queue, SlurmPool)
def _highest_queue(w: World) -> int:
    """The open queue of the highest priority; then that of the earlier candidate."""
    best, best_rank, best_job = NO_QUEUE, math.inf, 0
    for index in range(w.rules.queues):
        if w.scheduler.capped:
            _skip_capped(w, index)
        place, rank = w.scratch.cursor[index], -w.queues.weight[index]
        if place < w.queue[index].last and precedes(rank, w.line[place], best_rank, best_job):
            best, best_rank, best_job = index, rank, w.line[place]
    return best


@inline
def _skip_capped(w: World, index: int) -> None:
    queue, cursor, slack = w.queue[index], w.scratch.cursor, w.rules.slack
    widest = w.queues.quota[index] - queue.used
    if widest <= slack:
        cursor[index] = queue.last
    else:
        cursor[index] = first_within(w, cursor[index], queue.last, widest + slack)
