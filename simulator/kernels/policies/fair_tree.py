"""Slurm's Fair Tree: decayed usage by account and user, and the users' ranks at the last tick.

Associations are numbered from the root down, siblings together, and in the order that breaks ties.
"""

import math
from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.kernels.state import Array, World, record

# Its claim on the cluster is weaker the greater `usage * per_share + handicap` is.
ASSOCIATION = record(
    parent=np.int32,
    first_child=np.int32,
    children=np.int32,
    users=np.int32,  # those below it, or those whom its row stands for
    per_share=np.float64,
    handicap=np.float64,
)
TICK = record(number=np.float64, ranked=np.bool_, charged=np.int64)
KNOWN = record(ranking=np.int64, ahead=np.int64)
NEVER = -math.inf
# Usages that are equal on paper differ in their last digits.
_ALMOST = 1 - 1e-9


class FairTree(NamedTuple):
    size: int
    associations: Array
    period: float
    decay_rate: float
    kept_in_period: float
    """The part of a usage that is left after one period."""
    accrued_in_period: float
    rankings: Array
    """Scratch: one count, of the calls of `rank_users`."""
    known: Array
    """Scratch by association: what `users_ahead` last found, and after which of those calls."""


class Usage(NamedTuple):
    """By association, but for `tick`, `order` and `charged`."""

    tick: Array
    at_tick: Array
    at_next_tick: Array
    """If no job starts or stops before then."""
    rate: Array
    running: Array
    order: Array
    """Each account's children, the best placed first, as of some earlier tick."""
    place: Array
    before: Array
    """The users of the siblings that are earlier in `order`."""
    charged: Array
    """The `tick.charged` associations whose usage may have done more than decay since then."""
    charged_in: Array
    """The tick in which a job last started or stopped. NEVER for those not in `charged`."""


def fair_tree(associations: Array, period: float, decay_rate: float) -> FairTree:
    return FairTree(
        size=len(associations),
        associations=associations,
        period=period,
        decay_rate=decay_rate,
        kept_in_period=math.exp(-decay_rate * period),
        accrued_in_period=accrued_over(decay_rate, period),
        rankings=np.zeros(1, np.int64),
        known=np.zeros(len(associations), KNOWN),
    )


def accrued_over(decay_rate: float, seconds: float) -> float:
    """What is left, at their end, of so many seconds of use."""
    if decay_rate == 0:
        return seconds
    return -math.expm1(-decay_rate * seconds) / decay_rate


_accrued = inline(accrued_over)


@inline
def last_tick(w: World, tree: FairTree) -> float:
    return float(_tick_number(w, tree) * tree.period - w.rules.origin)


@kernel
def charge(
    w: World, tree: FairTree, usage: Usage, association: int, rate: float, jobs: int
) -> None:
    """From now on one job more (1) or fewer (-1) runs, which is charged `rate` a second."""
    _advance(w, tree, usage)
    until_tick = last_tick(w, tree) + tree.period - w.clock.now
    change = jobs * rate * _accrued(tree.decay_rate, until_tick)
    tick = usage.tick[0]
    while association > 0:
        if usage.charged_in[association] == NEVER:
            usage.charged[tick.charged] = association
            tick.charged += 1
        usage.charged_in[association] = tick.number
        usage.running[association] += jobs
        busy = usage.running[association] > 0
        usage.rate[association] = usage.rate[association] + jobs * rate if busy else 0.0
        usage.at_next_tick[association] = max(usage.at_next_tick[association] + change, 0.0)
        association = tree.associations[association].parent


@kernel
def rank_users(w: World, tree: FairTree, usage: Usage) -> None:
    """Bring the order up to date. `users_ahead` may follow, until the clock moves.

    Decay keeps every order, so only those who were charged can have fallen behind a sibling.
    """
    _advance(w, tree, usage)
    tree.rankings[0] += 1
    tick = usage.tick[0]
    if tick.ranked:
        return
    while not tick.ranked:
        tick.ranked = True
        for place in range(tick.charged):
            if _fall_behind(w, tree, usage, usage.charged[place]):
                tick.ranked = False
        w.records.tally.effort += tick.charged // 2
    kept = 0
    for place in range(tick.charged):
        association = usage.charged[kept] = usage.charged[place]
        stays = usage.running[association] > 0 or usage.charged_in[association] == tick.number
        usage.charged_in[association] = usage.charged_in[association] if stays else NEVER
        kept += stays
    tick.charged = kept


@inline
def _fall_behind(w: World, tree: FairTree, usage: Usage, child: int) -> bool:
    entry, weakness = tree.associations[child], _weakness(tree, usage, child)
    parent, was = tree.associations[entry.parent], usage.place[child]
    place, last = was, parent.first_child + parent.children - 1
    while place < last and _weakness(tree, usage, usage.order[place + 1]) < weakness:
        other = usage.order[place] = usage.order[place + 1]
        usage.place[other] = place
        usage.before[other] -= entry.users
        usage.before[child] += tree.associations[other].users
        place += 1
    if place == was:
        return False
    usage.order[place], usage.place[child] = child, place
    w.records.tally.effort += (place - was) // 4
    return True


@inline
def users_ahead(w: World, tree: FairTree, usage: Usage, association: int) -> int:
    """How many users were better placed at the last tick."""
    known = tree.known[association]
    if known.ranking != tree.rankings[0]:
        known.ranking, known.ahead = tree.rankings[0], 0
        while association > 0:
            known.ahead += _ahead_among_siblings(w, tree, usage, association)
            association = tree.associations[association].parent
    return int(known.ahead)


@kernel
def _ahead_among_siblings(w: World, tree: FairTree, usage: Usage, child: int) -> int:
    """Users who tie share a rank. Of accounts that do, the lower number goes first."""
    entry, weakness = tree.associations[child], _weakness(tree, usage, child)
    parent, is_user = tree.associations[entry.parent], entry.children == 0
    if is_user and weakness == 0:
        return 0
    ahead, left, right = usage.before[child], usage.place[child] - 1, usage.place[child] + 1
    while left >= parent.first_child and _ties(tree, usage, usage.order[left], child):
        if is_user or usage.order[left] > child:
            ahead -= tree.associations[usage.order[left]].users
        left -= 1
    stop = right if is_user else parent.first_child + parent.children
    while right < stop and _ties(tree, usage, child, usage.order[right]):
        if usage.order[right] < child:
            ahead += tree.associations[usage.order[right]].users
        right += 1
    w.records.tally.effort += (right - left) // 4
    return int(ahead)


@inline
def _ties(tree: FairTree, usage: Usage, better: int, worse: int) -> bool:
    return _weakness(tree, usage, better) >= _weakness(tree, usage, worse) * _ALMOST


@inline
def _weakness(tree: FairTree, usage: Usage, association: int) -> float:
    entry = tree.associations[association]
    return float(usage.at_tick[association] * entry.per_share + entry.handicap)


@inline
def _tick_number(w: World, tree: FairTree) -> float:
    return float(np.floor((w.clock.now + w.rules.origin) / tree.period))


@kernel
def _advance(w: World, tree: FairTree, usage: Usage) -> None:
    tick, number = usage.tick[0], _tick_number(w, tree)
    if number == tick.number:
        return
    # Before the first tick that is seen, `at_next_tick` holds the usage that was given.
    skipped = max(number - tick.number - 1, 0.0) * tree.period
    tick.number, tick.ranked = number, False
    accrued, accrued_next = _accrued(tree.decay_rate, skipped), tree.accrued_in_period
    kept, kept_next = math.exp(-tree.decay_rate * skipped), tree.kept_in_period
    at_tick, at_next_tick, rate = usage.at_tick, usage.at_next_tick, usage.rate
    for index in range(tree.size):
        at_tick[index] = at_next_tick[index] * kept + rate[index] * accrued
        at_next_tick[index] = at_tick[index] * kept_next + rate[index] * accrued_next
    w.records.tally.effort += 6 + tree.size // 24
