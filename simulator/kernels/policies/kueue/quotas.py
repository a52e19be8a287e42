"""Kueue's books: what each ClusterQueue uses of each flavour, in the units of nodes."""

from typing import Any, NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import implements, inline, kernel
from queuetune.simulator.kernels.capacity.pool import nodes_have_room, suppose_gone
from queuetune.simulator.kernels.policies.teams import units_of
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
)
QUOTA = record(
    team=np.int64,
    stock=np.int64,  # one flavour of one cohort, or of a queue that is in none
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
    quota_count: int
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
    victim_room: int
    victims: Array
    leaving: Array


class Books(NamedTuple):
    used: Array
    """By quota."""
    unclaimed: Array
    """By stock: what is neither used nor kept."""
    borrowed: Array
    """By team, as is `sticky`."""
    sticky: Array
    """The job that has evicted others, and stays the head until it starts."""
    freed: Array
    """One flag: whether a job has stopped since the parked ones were last tried."""


@kernel
def use(w: World, index: int, units: int) -> None:
    books, quota = w.own, w.scheduler.quotas[index]
    before = books.used[index]
    books.used[index] = after = before + units
    books.unclaimed[quota.stock] -= max(after, quota.kept) - max(before, quota.kept)
    books.borrowed[quota.team] += max(after, quota.nominal) - max(before, quota.nominal)


@inline
def room(w: World, index: int) -> int:
    quota, used = w.scheduler.quotas[index], w.own.used[index]
    return int(min(w.own.unclaimed[quota.stock] + max(used, quota.kept), quota.ceiling) - used)


@inline
def borrows(w: World, index: int, more: int) -> bool:
    return bool(w.own.used[index] + more > w.scheduler.quotas[index].nominal)


@inline
def share(w: World, team: int) -> float:
    return float(w.own.borrowed[team] * w.scheduler.teams[team].per_weight)


@inline
def share_with(w: World, index: int, more: int) -> float:
    """The share of a quota's team, if it used so much more of that quota."""
    quota, used = w.scheduler.quotas[index], w.own.used[index]
    added = max(used + more, quota.nominal) - max(used, quota.nominal)
    return float((w.own.borrowed[quota.team] + added) * w.scheduler.teams[quota.team].per_weight)


@kernel
def fits(w: World, job: int, index: int) -> bool:
    """If so, the job may be started next."""
    within_quota = units_of(w, job) <= room(w, index)
    return within_quota and nodes_have_room(w, job, w.scheduler.quotas[index].gpu_type)


@implements(lift, Kueue)
def _lift(w: World, job: int, sign: int) -> None:
    use(w, w.by_job[job].quota, -sign * units_of(w, job))
    suppose_gone(w, job, sign)
