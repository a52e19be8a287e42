"""Weighted max-min shares of the cluster."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.kernels.state import World

_UNDECIDED = -1.0


@inline
def update_shares(w: World) -> None:
    """No queue gets more than its demand; what it leaves goes to the others by weight."""
    if not w.clock.shares_stale:
        return
    if w.rules.whole_shares:
        _divide_whole(w)
    else:
        w.clock.shares_stale = False
        _divide(w, False)


@kernel
def _divide_whole(w: World) -> None:
    """These shares always count as stale: staleness follows widths, and they follow caps."""
    _divide(w, True)


@inline
def _divide(w: World, whole: bool) -> None:
    count, weights = w.rules.queues, w.queues.weight
    for index in range(count):
        w.queue[index].share = _UNDECIDED
    left, per_weight, settled_any = w.rules.gpus, 0.0, True
    while settled_any:
        weight = 0.0
        for index in range(count):
            if w.queue[index].share == _UNDECIDED:
                weight += weights[index]
        if weight == 0.0:
            return
        per_weight, settled_any = max(left, 0.0) / weight, False
        for index in range(count):
            queue = w.queue[index]
            demand = w.cap_sums[index * w.rules.levels] if whole else queue.demand
            demand = min(demand, w.queues.most[index])
            if queue.share == _UNDECIDED and demand <= per_weight * weights[index]:
                queue.share = demand
                left -= demand
                settled_any = True
    for index in range(count):
        if w.queue[index].share == _UNDECIDED:
            share = per_weight * weights[index]
            w.queue[index].share = math.floor(share + w.rules.slack) if whole else share
