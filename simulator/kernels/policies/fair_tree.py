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
TICK = record(number=np.float64, ranked=np.bool_)
# Usages that are equal on paper differ in their last digits.
_ALMOST = 1 - 1e-9


class FairTree(NamedTuple):
    size: int
    associations: Array
    accounts: Array
    """The associations that have children, from the root down, and then -1."""
    period: float
    decay_rate: float
    weakness: Array
    """Scratch, by association."""


class Usage(NamedTuple):
    """By association, but for `tick`."""

    tick: Array
    at_tick: Array
    at_next_tick: Array
    """If no job starts or stops before then."""
    rate: Array
    running: Array
    order: Array
    """Each account's children, the best placed first, as of some earlier tick."""
    ahead: Array
    """How many users are better placed, if `tick.ranked`."""


@inline
def last_tick(w: World, tree: FairTree) -> float:
    return float(_tick_number(w, tree) * tree.period - w.rules.origin)


@kernel
def charge(
    w: World, tree: FairTree, usage: Usage, association: int, rate: float, jobs: int
) -> None:
    """From now on one job more (1) or fewer (-1) runs, which is charged `rate` a second."""
    _advance(w, tree, usage)
    change = jobs * rate * _accrued(tree, last_tick(w, tree) + tree.period - w.clock.now)
    while association > 0:
        usage.running[association] += jobs
        busy = usage.running[association] > 0
        usage.rate[association] = usage.rate[association] + jobs * rate if busy else 0.0
        usage.at_next_tick[association] = max(usage.at_next_tick[association] + change, 0.0)
        association = tree.associations[association].parent


@kernel
def rank_users(w: World, tree: FairTree, usage: Usage) -> None:
    """Bring `usage.ahead` up to date."""
    _advance(w, tree, usage)
    if usage.tick[0].ranked:
        return
    usage.tick[0].ranked = True
    for index in range(tree.size):
        entry = tree.associations[index]
        tree.weakness[index] = usage.at_tick[index] * entry.per_share + entry.handicap
    place = 0
    while tree.accounts[place] >= 0:
        _rank_children(tree, usage, tree.accounts[place])
        place += 1
    w.records.tally.effort += tree.size // 3


@inline
def _rank_children(tree: FairTree, usage: Usage, account: int) -> None:
    order, weakness, first = usage.order, tree.weakness, tree.associations[account].first_child
    stop = first + tree.associations[account].children
    # Few places change from tick to tick, so insertion is the fastest sort.
    for source in range(first + 1, stop):
        child, place = order[source], source
        while place > first and _precedes(weakness, child, order[place - 1]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = child
    ahead, tied_below, tied_ahead = usage.ahead[account], -1.0, 0
    for place in range(first, stop):
        child = order[place]
        entry = tree.associations[child]
        is_user = entry.children == 0
        if not is_user or weakness[child] * _ALMOST > tied_below:
            tied_ahead = ahead
        usage.ahead[child] = tied_ahead
        tied_below = weakness[child] if is_user else -1.0
        ahead += entry.users


@inline
def _precedes(weakness: Array, child: int, other: int) -> bool:
    if weakness[other] < weakness[child] * _ALMOST:
        return False
    return bool(weakness[child] < weakness[other] * _ALMOST or child < other)


@inline
def _tick_number(w: World, tree: FairTree) -> float:
    return float(np.floor((w.clock.now + w.rules.origin) / tree.period))


@inline
def _accrued(tree: FairTree, seconds: float) -> float:
    """What is left, at their end, of so many seconds of use."""
    if tree.decay_rate == 0:
        return seconds
    return -math.expm1(-tree.decay_rate * seconds) / tree.decay_rate


@kernel
def _advance(w: World, tree: FairTree, usage: Usage) -> None:
    tick, number = usage.tick[0], _tick_number(w, tree)
    if number == tick.number:
        return
    # Before the first tick that is seen, `at_next_tick` holds the usage that was given.
    skipped = max(number - tick.number - 1, 0.0) * tree.period
    tick.number, tick.ranked = number, False
    accrued, accrued_next = _accrued(tree, skipped), _accrued(tree, tree.period)
    kept, kept_next = math.exp(-tree.decay_rate * skipped), math.exp(-tree.decay_rate * tree.period)
    at_tick, at_next_tick, rate = usage.at_tick, usage.at_next_tick, usage.rate
    for index in range(tree.size):
        at_tick[index] = at_next_tick[index] * kept + rate[index] * accrued
        at_next_tick[index] = at_tick[index] * kept_next + rate[index] * accrued_next
    w.records.tally.effort += 3 + tree.size // 24
