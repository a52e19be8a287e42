"""Volcano: the actions enqueue, allocate, reclaim and preempt over team Queues.

GPUs are counted in the units of nodes.
"""

from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import entry, implements, inline, kernel
from queuetune.simulator.compiling.pointers import CHECKED
from queuetune.simulator.kernels.capacity.nodes import ANY_TYPE
from queuetune.simulator.kernels.capacity.pool import (
    free_gpus,
    held_by_cap,
    nodes_have_room,
    suppose_gone,
)
from queuetune.simulator.kernels.hooks import (
    decide,
    first_on_record,
    hides_newcomer,
    may_disturb,
    started,
    stopped,
)
from queuetune.simulator.kernels.lines import enqueue
from queuetune.simulator.kernels.policies.teams import (
    NO_BATCH,
    add_to_batch,
    below,
    evicted_before,
    priority_of,
    take_from_batch,
    team_of,
    units_of,
)
from queuetune.simulator.kernels.policies.victims import (
    has_room,
    lift,
    lift_victims,
    next_victim,
    put_back,
)
from queuetune.simulator.kernels.progress import preempt, start
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import NO_JOB, Array, World, record

_ENQUEUE, _ALLOCATE, _RECLAIM, _PREEMPT = range(4)
# Shares are not whole, so they are compared to within one unit.
_SLACK = 1.0

VOLCANO_QUEUE = record(
    weight=np.float64,
    deserved=np.float64,  # under the capacity plugin
    ceiling=np.float64,
    guarantee=np.float64,
    priority=np.int64,
    reclaimable=np.bool_,
)
VOLCANO_JOB = record(next=np.int32)
LOAD = record(
    used=np.int64,
    with_pods=np.int64,  # running or not
    without_pods=np.int64,
)


class Volcano(NamedTuple):
    wants: Array
    queue_points: Array
    pooled: bool
    team_count: int
    teams: Array
    total: float
    most_with_pods: float
    proportion: bool
    enqueues: bool
    reclaims: bool
    preempts: bool
    priority_order: bool
    deserved: Array
    """By team. Under proportion it is scratch, as is `wanting`."""
    wanting: Array


class Loads(NamedTuple):
    of_team: Array
    used: Array
    """One number, for all teams."""


@entry
def simulate_volcano(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(enqueue, Volcano)
def _enqueue(w: World, job: int, since: float) -> None:
    _wait(w, job, w.scheduler.enqueues)


@inline
def _wait(w: World, job: int, without_pods: bool) -> None:
    add_to_batch(w, job, without_pods)
    _count_waiting(w, job, without_pods, 1)


@inline
def _take_head(w: World, index: int) -> None:
    job = w.listed[index].head
    _count_waiting(w, job, w.listed[index].aside, -1)
    take_from_batch(w, index, job)


@inline
def _count_waiting(w: World, job: int, without_pods: bool, sign: int) -> None:
    load = w.own.of_team[team_of(w, job)]
    if without_pods:
        load.without_pods += sign * units_of(w, job)
    else:
        load.with_pods += sign * units_of(w, job)


@implements(started, Volcano)
def _started(w: World, job: int) -> None:
    _count_running(w, job, 1)


@implements(stopped, Volcano)
def _stopped(w: World, job: int) -> None:
    _count_running(w, job, -1)


@inline
def _count_running(w: World, job: int, sign: int) -> None:
    _count_used(w, job, sign)
    _count_waiting(w, job, False, sign)


@inline
def _count_used(w: World, job: int, sign: int) -> None:
    w.own.of_team[team_of(w, job)].used += sign * units_of(w, job)
    w.own.used[0] += sign * units_of(w, job)


@implements(may_disturb, Volcano)
def _may_disturb(w: World, job: int) -> bool:
    return bool(w.scheduler.reclaims or w.scheduler.preempts)


@implements(first_on_record, Volcano)
def _first_on_record(w: World) -> int:
    first: int = w.clock.arrived
    for index in range(w.clock.listed):
        first = min(first, w.listed[index].head)
    return first


@implements(hides_newcomer, Volcano)
def _hides_newcomer(w: World, job: int) -> bool:
    return bool(w.scheduler.pooled) and _is_stuck(w)


@inline
def _is_stuck(w: World) -> bool:
    acts = w.scheduler.enqueues or w.scheduler.reclaims or w.scheduler.preempts
    return bool(not acts and free_gpus(w) <= w.rules.slack)


@implements(decide, Volcano)
def _decide(w: World) -> None:
    volcano = w.scheduler
    if w.clock.listed == 0 or _is_stuck(w):
        return
    if volcano.enqueues:
        _divide(w)
        _give_pods(w)
    _divide(w)
    _allocate(w)
    if volcano.reclaims:
        _start_jobs(w, _RECLAIM)
    while volcano.preempts and _start_jobs(w, _PREEMPT):
        pass
    if volcano.reclaims or volcano.preempts:
        _start_jobs(w, _ALLOCATE)


@inline
def _divide(w: World) -> None:
    """Work out what each queue deserves. Under the capacity plugin, that never changes."""
    if w.scheduler.proportion:
        _divide_by_weight(w)


@kernel
def _divide_by_weight(w: World) -> None:
    volcano, loads, deserved = w.scheduler, w.own.of_team, w.scheduler.deserved
    weight, left = 0.0, volcano.total
    for team in range(volcano.team_count):
        has_jobs = loads[team].with_pods + loads[team].without_pods > 0
        volcano.wanting[team], deserved[team] = has_jobs, 0.0
        weight += volcano.teams[team].weight * volcano.wanting[team]
    while weight > 0 and left > _SLACK:
        per_weight = left / weight
        for team in range(volcano.team_count):
            if volcano.wanting[team]:
                queue, before = volcano.teams[team], deserved[team]
                most = min(loads[team].with_pods, queue.ceiling)
                deserved[team] = max(min(before + per_weight * queue.weight, most), queue.guarantee)
                left -= deserved[team] - before
                volcano.wanting[team] = deserved[team] < most - _SLACK
                weight -= 0.0 if volcano.wanting[team] else queue.weight
        w.records.tally.effort += 1 + volcano.team_count // 2


@inline
def _give_pods(w: World) -> None:
    volcano, total = w.scheduler, 0
    for team in range(volcano.team_count):
        total += w.own.of_team[team].with_pods
    _open_batches(w, True)
    index = _next_batch(w, _ENQUEUE)
    while index != NO_BATCH:
        job, team = w.listed[index].head, w.listed[index].team
        spare = volcano.teams[team].ceiling - w.own.of_team[team].with_pods
        spare = min(spare, volcano.most_with_pods - total)
        if units_of(w, job) <= spare + _SLACK and not held_by_cap(w, job):
            total += units_of(w, job)
            _take_head(w, index)
            _wait(w, job, False)
        else:
            w.listed[index].passed = True
        index = _next_batch(w, _ENQUEUE)


@inline
def _allocate(w: World) -> None:
    """Mostly no batch fits, or one alone does, and nothing needs to be ranked."""
    while True:
        free, fitting, only = free_gpus(w) + w.rules.slack, 0, 0
        for index in range(w.clock.listed):
            if w.listed[index].gpus <= free and not w.listed[index].aside:
                fitting, only = fitting + 1, index
        if fitting != 1:
            break
        job = w.listed[only].head
        if held_by_cap(w, job) or not has_room(w, job, _ALLOCATE):
            return
        _start_head(w, only)
    if fitting > 1:
        _start_jobs(w, _ALLOCATE)


@kernel
def _start_jobs(w: World, action: int) -> bool:
    """Preempt starts one job at most, and says whether it did."""
    _open_batches(w, False)
    index = _next_batch(w, action)
    while index != NO_BATCH:
        job = w.listed[index].head
        allowed = not held_by_cap(w, job)
        if allowed and action != _ALLOCATE and not has_room(w, job, action):
            _evict_for(w, job, action)
        if allowed and has_room(w, job, action):
            _start_head(w, index)
            if action == _PREEMPT:
                return True
        else:
            w.listed[index].passed = True
        index = _next_batch(w, action)
    return False


@inline
def _start_head(w: World, index: int) -> None:
    job, team = w.listed[index].head, w.listed[index].team
    _take_head(w, index)
    start(w, job, w.jobs.gpus[job])
    if CHECKED and w.own.of_team[team].used > w.scheduler.teams[team].ceiling + _SLACK:
        raise AssertionError("a queue uses more than its capability")


@inline
def _open_batches(w: World, without_pods: bool) -> None:
    for index in range(w.clock.listed):
        w.listed[index].passed = w.listed[index].aside != without_pods


@kernel
def _next_batch(w: World, action: int) -> int:
    best, free = NO_BATCH, free_gpus(w) + w.rules.slack
    for index in range(w.clock.listed):
        batch = w.listed[index]
        if batch.passed or batch.aside != (action == _ENQUEUE):
            continue
        if action == _ALLOCATE and batch.gpus > free:
            continue
        if best == NO_BATCH or _goes_before(w, index, best):
            best = index
    w.records.tally.effort += 1 + w.clock.listed // 3
    return best


@inline
def _goes_before(w: World, index: int, other_index: int) -> bool:
    volcano, batch, other = w.scheduler, w.listed[index], w.listed[other_index]
    if batch.team == other.team:
        if volcano.priority_order and batch.priority != other.priority:
            return bool(batch.priority > other.priority)
        return bool(batch.head < other.head)
    priority, other_priority = (
        volcano.teams[batch.team].priority,
        volcano.teams[other.team].priority,
    )
    if priority != other_priority:
        return bool(priority > other_priority)
    share, other_share = _share(w, batch.team), _share(w, other.team)
    if below(share, other_share) or below(other_share, share):
        return share < other_share
    deserving = volcano.deserved[batch.team] > 0
    if not volcano.proportion and deserving != (volcano.deserved[other.team] > 0):
        return bool(deserving)
    return bool(batch.team < other.team)


@inline
def _share(w: World, team: int) -> float:
    used, deserved = w.own.of_team[team].used, w.scheduler.deserved[team]
    if deserved > 0:
        return float(used / deserved)
    return 1.0 if used > 0 or not w.scheduler.proportion else 0.0


@implements(has_room, Volcano)
def _has_room(w: World, job: int, action: int) -> bool:
    team, units = team_of(w, job), units_of(w, job)
    most = w.scheduler.teams[team].ceiling
    if w.scheduler.proportion:
        most = min(most, w.scheduler.deserved[team])
    within = w.own.of_team[team].used + units <= most + _SLACK
    within &= w.own.used[0] + units <= w.scheduler.total + _SLACK
    return bool(within and nodes_have_room(w, job, ANY_TYPE))


@implements(next_victim, Volcano)
def _next_victim(w: World, job: int, action: int) -> int:
    """Of the queue that is furthest above its share."""
    best, greatest = NO_JOB, 0.0
    for slot in range(w.clock.running):
        rival = w.running[slot]
        if w.scratch.wanted[rival] == 0 and _may_evict(w, job, rival, action):
            share = _share(w, team_of(w, rival))
            tied = best != NO_JOB and not below(share, greatest)
            if (
                best == NO_JOB
                or below(greatest, share)
                or (tied and evicted_before(w, rival, best))
            ):
                best, greatest = rival, share
    w.records.tally.effort += w.clock.running // 2
    return best


@inline
def _may_evict(w: World, job: int, rival: int, action: int) -> bool:
    volcano, owner = w.scheduler, team_of(w, rival)
    if action == _PREEMPT:
        return owner == team_of(w, job) and priority_of(w, rival) < priority_of(w, job)
    queue, used = volcano.teams[owner], w.own.of_team[owner].used
    guaranteed = 0.0 if volcano.proportion else queue.guarantee
    return bool(
        owner != team_of(w, job)
        and queue.reclaimable
        and used > volcano.deserved[owner] + _SLACK
        and used - units_of(w, rival) >= guaranteed - _SLACK
    )


@implements(lift, Volcano)
def _lift(w: World, job: int, sign: int) -> None:
    w.scratch.wanted[job] += sign
    _count_used(w, job, -sign)
    suppose_gone(w, job, sign)


@inline
def _evict_for(w: World, job: int, action: int) -> None:
    """The victims' queues get no further turn in this action."""
    team = team_of(w, job)
    entitled = w.own.of_team[team].used + units_of(w, job) <= w.scheduler.deserved[team] + _SLACK
    if not (entitled or action == _PREEMPT):
        return
    # On nodes, the earlier victims may have freed nothing that the job can use.
    count = lift_victims(w, job, action, not w.capacity.divisible)
    put_back(w, count)
    for place in range(count):
        victim = w.scratch.chosen[place]
        preempt(w, victim)
        _wait(w, victim, False)
        for index in range(w.clock.listed):
            w.listed[index].passed |= w.listed[index].team == team_of(w, victim)
