"""Kueue's books: what each ClusterQueue uses of each flavour, in the units of nodes.

A job runs under a quota of GPUs, even if it needs none, and draws on the quotas of CPUs and memory
that stand beside that one. A set of these parts is the bits of a number.
"""

from typing import Any, NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import implements, inline, kernel
from queuetune.simulator.kernels.capacity.pool import nodes_have_room, suppose_gone
from queuetune.simulator.kernels.policies.teams import (
    CPUS,
    GPUS,
    MEMORY,
    PARTS,
    amount_of,
    is_mixed,
    parts_of,
    units_of,
)
from queuetune.simulator.kernels.policies.victims import lift
from queuetune.simulator.kernels.state import Array, World, record

NO_QUOTA = -1
NEVER, LOWER_PRIORITY, LOWER_OR_NEWER, ANY = range(4)

CLUSTER_QUEUE = record(
    first_quota=np.int64,
    quotas=np.int64,
    in_cohort=np.bool_,
    strict=np.bool_,
    avoid_borrowing=np.bool_,
    avoid_preempting=np.bool_,
    prefers_borrowing=np.bool_,
    reclaim_to_borrow=np.bool_,
    reclaim_to_borrow_up_to=np.float64,
    reclaim=np.int64,
    preempt=np.int64,
    per_weight=np.float64,
    per_cpu=np.float64,  # the GPUs that are as great a part of what its cohort lends
    per_memory=np.float64,
)
QUOTA = record(
    team=np.int64,
    stock=np.int64,  # one resource and flavour of a cohort, or of a queue that is in none
    debt=np.int64,  # its place in `borrowed`
    cpus=np.int64,  # the quotas beside it, or NO_QUOTA
    memory=np.int64,
    gpu_type=np.int64,
    nominal=np.int64,
    kept=np.int64,  # never lent
    ceiling=np.int64,
)


class Kueue(NamedTuple):
    wants: Array
    queue_points: Array
    pooled: bool
    team_count: int
    teams: Array
    parts: int
    quota_count: int
    """Of those of GPUs, which come first."""
    quotas: Array
    flavours: int
    fair_sharing: bool
    by_final_share: bool
    second_share_rule: bool
    reclaim: bool
    """Whether any queue may evict."""
    throttled: bool
    decision: Any
    """Scratch, as are the rest."""
    heads: Array
    order: Array
    eviction_rule: Array
    """By quota."""
    reserved: Array
    """By team and part: what its head keeps from later ones."""
    victim_room: int
    victims: Array
    leaving: Array


class Books(NamedTuple):
    used: Array
    """By quota."""
    unclaimed: Array
    """By stock: what is neither used nor kept."""
    borrowed: Array
    """By team and part."""
    sticky: Array
    """By team: the job that has evicted others, and stays the head until it starts."""
    freed: Array
    """One flag: whether a job has stopped since the parked ones were last tried."""


class MixedBooks(Books):
    """With quotas of CPUs or memory."""


@implements(is_mixed, MixedBooks)
def _is_mixed(w: World) -> bool:
    return True


@kernel
def use(w: World, index: int, units: int) -> None:
    books, quota = w.own, w.scheduler.quotas[index]
    before = books.used[index]
    books.used[index] = after = before + units
    books.unclaimed[quota.stock] -= max(after, quota.kept) - max(before, quota.kept)
    books.borrowed[quota.debt] += max(after, quota.nominal) - max(before, quota.nominal)


@inline
def quota_for(w: World, index: int, part: int) -> int:
    if part == GPUS:
        return index
    quota = w.scheduler.quotas[index]
    return int(quota.cpus if part == CPUS else quota.memory)


@inline
def drawn(w: World, job: int, index: int, part: int) -> int:
    """What the job takes of one part under this quota of GPUs. 0 where nothing limits it."""
    return 0 if quota_for(w, index, part) == NO_QUOTA else amount_of(w, job, part)


@inline
def charge(w: World, job: int, index: int, sign: int) -> None:
    use(w, index, sign * units_of(w, job))
    for part in range(CPUS, parts_of(w)):
        amount = drawn(w, job, index, part)
        if amount > 0:
            use(w, quota_for(w, index, part), sign * amount)


@inline
def room(w: World, index: int) -> int:
    quota, used = w.scheduler.quotas[index], w.own.used[index]
    return int(min(w.own.unclaimed[quota.stock] + max(used, quota.kept), quota.ceiling) - used)


@inline
def lacking(w: World, job: int, index: int) -> int:
    """The parts for which there is no room."""
    parts = int(units_of(w, job) > max(room(w, index), 0))
    for part in range(CPUS, parts_of(w)):
        amount = drawn(w, job, index, part)
        if amount > 0 and amount > room(w, quota_for(w, index, part)):
            parts |= 1 << part
    return parts


@inline
def borrows(w: World, index: int, more: int) -> bool:
    return bool(w.own.used[index] + more > w.scheduler.quotas[index].nominal)


@inline
def borrowing(w: World, job: int, index: int) -> int:
    """The parts in which the job would take its queue past its nominal quota."""
    parts = int(units_of(w, job) > 0 and borrows(w, index, units_of(w, job)))
    for part in range(CPUS, parts_of(w)):
        amount = drawn(w, job, index, part)
        if amount > 0 and borrows(w, quota_for(w, index, part), amount):
            parts |= 1 << part
    return parts


@inline
def contested(w: World, job: int, index: int) -> int:
    """The parts that evictions must free. If only the nodes lack room: its GPUs, or else all."""
    parts = 1 << GPUS if parts_of(w) == 1 else lacking(w, job, index)
    if parts == 0 and units_of(w, job) == 0:
        for part in range(CPUS, parts_of(w)):
            parts |= int(drawn(w, job, index, part) > 0) << part
    return max(parts, 1 << GPUS)


@inline
def share(w: World, team: int) -> float:
    """Kueue's dominant resource share, in GPUs."""
    queue, borrowed, first = w.scheduler.teams[team], w.own.borrowed, team * PARTS
    most = float(borrowed[first])
    if parts_of(w) > 1:
        most = max(most, borrowed[first + CPUS] * queue.per_cpu)
        most = max(most, borrowed[first + MEMORY] * queue.per_memory)
    return float(most * queue.per_weight)


@inline
def share_with(w: World, job: int, index: int, sign: int) -> float:
    """The share of a quota's team, if the job came under that quota (1) or left it (-1)."""
    team = w.scheduler.quotas[index].team
    queue, most = w.scheduler.teams[team], _debt_with(w, job, index, GPUS, sign)
    if parts_of(w) > 1:
        most = max(most, _debt_with(w, job, index, CPUS, sign) * queue.per_cpu)
        most = max(most, _debt_with(w, job, index, MEMORY, sign) * queue.per_memory)
    return float(most * queue.per_weight)


@inline
def _debt_with(w: World, job: int, index: int, part: int, sign: int) -> float:
    debt = w.own.borrowed[w.scheduler.quotas[index].team * PARTS + part]
    own = quota_for(w, index, part)
    if own != NO_QUOTA:
        nominal, used = w.scheduler.quotas[own].nominal, w.own.used[own]
        debt += max(used + sign * amount_of(w, job, part), nominal) - max(used, nominal)
    return float(debt)


@kernel
def fits(w: World, job: int, index: int) -> bool:
    """If so, the job may be started next."""
    within_quota = lacking(w, job, index) == 0
    return within_quota and nodes_have_room(w, job, w.scheduler.quotas[index].gpu_type)


@implements(lift, Kueue)
def _lift(w: World, job: int, sign: int) -> None:
    charge(w, job, w.by_job[job].quota, -sign)
    suppose_gone(w, job, sign)
