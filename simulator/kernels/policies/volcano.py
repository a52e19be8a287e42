"""Volcano: the actions enqueue, allocate, reclaim and preempt over team Queues.

Amounts are in the units of nodes. A job asks for one resource of GPUs, and for CPUs and memory.
What a team has of one resource is a cell.
"""

from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import entry, implements, inline, kernel
from queuetune.simulator.compiling.pointers import CHECKED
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
    GPUS,
    NO_BATCH,
    PARTS,
    add_to_batch,
    amount_of,
    below,
    evicted_before,
    is_mixed,
    parts_of,
    priority_of,
    take_from_batch,
    team_of,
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

VOLCANO_QUEUE = record(weight=np.float64, priority=np.int64, reclaimable=np.bool_)
CELL = record(ceiling=np.float64, guarantee=np.float64)
RESOURCE = record(total=np.float64, most_with_pods=np.float64)
VOLCANO_JOB = record(next=np.int32)
LOAD = record(
    used=np.int64,
    with_pods=np.int64,  # running or not
)


class Volcano(NamedTuple):
    wants: Array
    queue_points: Array
    pooled: bool
    team_count: int
    teams: Array
    parts: int
    resource_count: int
    resources: Array
    """Those of GPUs, and then CPUs and memory if they are among the parts."""
    cells: Array
    all_need_gpus: bool
    proportion: bool
    enqueues: bool
    reclaims: bool
    preempts: bool
    priority_order: bool
    deserved: Array
    """By cell. Under proportion it is scratch, as is `wanting`, which is by team."""
    wanting: Array


class Loads(NamedTuple):
    of_cell: Array
    of_resource: Array
    jobs: Array
    """By team: how many run or wait."""


class MixedLoads(Loads):
    """Of several resources."""


@implements(is_mixed, MixedLoads)
def _is_mixed(w: World) -> bool:
    return True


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
def _resource_count(w: World) -> int:
    return int(w.scheduler.resource_count) if is_mixed(w) else 1


@inline
def _resource(w: World, job: int, part: int) -> int:
    if not is_mixed(w):
        return 0
    if part == GPUS:
        return int(w.scheduler.wants[w.jobs.profile[job]].resource)
    return int(_resource_count(w) - PARTS + part)


@inline
def _cell(w: World, job: int, part: int) -> int:
    return int(team_of(w, job) * _resource_count(w) + _resource(w, job, part))


@inline
def _count_waiting(w: World, job: int, without_pods: bool, sign: int) -> None:
    w.own.jobs[team_of(w, job)] += sign
    for part in range(0 if without_pods else parts_of(w)):
        amount = sign * amount_of(w, job, part)
        w.own.of_cell[_cell(w, job, part)].with_pods += amount
        w.own.of_resource[_resource(w, job, part)].with_pods += amount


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
    for part in range(parts_of(w)):
        amount = sign * amount_of(w, job, part)
        w.own.of_cell[_cell(w, job, part)].used += amount
        w.own.of_resource[_resource(w, job, part)].used += amount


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
    return bool(not acts and w.scheduler.all_need_gpus and free_gpus(w) <= w.rules.slack)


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
    for resource in range(_resource_count(w) if w.scheduler.proportion else 0):
        _divide_by_weight(w, resource)


@kernel
def _divide_by_weight(w: World, resource: int) -> None:
    volcano, loads, deserved = w.scheduler, w.own.of_cell, w.scheduler.deserved
    weight, left = 0.0, volcano.resources[resource].total
    for team in range(volcano.team_count):
        volcano.wanting[team] = w.own.jobs[team] > 0
        deserved[team * _resource_count(w) + resource] = 0.0
        weight += volcano.teams[team].weight * volcano.wanting[team]
    # Each round satisfies a queue, or leaves nothing but rounding errors.
    for _ in range(volcano.team_count + 1):
        if weight <= 0 or left <= _SLACK:
            break
        per_weight = left / weight
        for team in range(volcano.team_count):
            if volcano.wanting[team]:
                cell, own = team * _resource_count(w) + resource, volcano.teams[team].weight
                bounds, before = volcano.cells[cell], deserved[cell]
                most = min(loads[cell].with_pods, bounds.ceiling)
                deserved[cell] = max(min(before + per_weight * own, most), bounds.guarantee)
                left -= deserved[cell] - before
                volcano.wanting[team] = deserved[cell] < most - _SLACK
                weight -= 0.0 if volcano.wanting[team] else own
        w.records.tally.effort += 1 + volcano.team_count // 2


@inline
def _give_pods(w: World) -> None:
    _open_batches(w, True)
    index = _next_batch(w, _ENQUEUE)
    while index != NO_BATCH:
        job = w.listed[index].head
        if _may_have_pods(w, job) and not held_by_cap(w, job):
            _take_head(w, index)
            _wait(w, job, False)
        else:
            w.listed[index].passed = True
        index = _next_batch(w, _ENQUEUE)


@inline
def _may_have_pods(w: World, job: int) -> bool:
    volcano, within = w.scheduler, True
    for part in range(parts_of(w)):
        cell, resource = _cell(w, job, part), _resource(w, job, part)
        own = volcano.cells[cell].ceiling - w.own.of_cell[cell].with_pods
        shared = volcano.resources[resource].most_with_pods - w.own.of_resource[resource].with_pods
        within &= amount_of(w, job, part) <= max(min(own, shared), 0.0) + _SLACK
    return within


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
    job = w.listed[index].head
    _take_head(w, index)
    start(w, job, w.jobs.gpus[job])
    for part in range(parts_of(w) if CHECKED else 0):
        cell = _cell(w, job, part)
        beyond = w.own.of_cell[cell].used > w.scheduler.cells[cell].ceiling + _SLACK
        if beyond and amount_of(w, job, part) > 0:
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
    if not volcano.proportion and _deserves(w, batch.team) != _deserves(w, other.team):
        return _deserves(w, batch.team)
    return bool(batch.team < other.team)


@inline
def _deserves(w: World, team: int) -> bool:
    count, anything = _resource_count(w), False
    for cell in range(team * count, (team + 1) * count):
        anything |= w.scheduler.deserved[cell] > 0
    return anything


@inline
def _share(w: World, team: int) -> float:
    """The greatest among the resources of which it deserves any."""
    count, share, busy = _resource_count(w), -1.0, False
    for cell in range(team * count, (team + 1) * count):
        used, deserved = w.own.of_cell[cell].used, w.scheduler.deserved[cell]
        busy |= used > 0
        if deserved > 0:
            share = max(share, used / deserved)
    if share >= 0:
        return share
    return 1.0 if busy or not w.scheduler.proportion else 0.0


@implements(has_room, Volcano)
def _has_room(w: World, job: int, action: int) -> bool:
    volcano = w.scheduler
    for part in range(parts_of(w)):
        cell, resource = _cell(w, job, part), _resource(w, job, part)
        most = volcano.cells[cell].ceiling
        if volcano.proportion:
            most = min(most, volcano.deserved[cell])
        free = volcano.resources[resource].total - w.own.of_resource[resource].used
        if amount_of(w, job, part) > max(min(most - w.own.of_cell[cell].used, free), 0.0) + _SLACK:
            return False
    return nodes_have_room(w, job, volcano.wants[w.jobs.profile[job]].gpu_type)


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
    if owner == team_of(w, job) or not volcano.teams[owner].reclaimable:
        return False
    return _is_above_share(w, owner) if volcano.proportion else _is_beyond_desert(w, rival)


@inline
def _is_above_share(w: World, team: int) -> bool:
    count, above = _resource_count(w), False
    for cell in range(team * count, (team + 1) * count):
        above |= w.own.of_cell[cell].used > w.scheduler.deserved[cell] + _SLACK
    return above


@inline
def _is_beyond_desert(w: World, job: int) -> bool:
    """Under capacity: its queue deserves none of what it holds, or has too much of some.

    The queue must also have all of its guarantees without the job.
    """
    volcano, deserves, above = w.scheduler, False, False
    first = team_of(w, job) * _resource_count(w)
    for cell in range(first, first + _resource_count(w)):
        used, held = w.own.of_cell[cell].used, 0
        for part in range(parts_of(w)):
            held += amount_of(w, job, part) if _cell(w, job, part) == cell else 0
        if used - held < volcano.cells[cell].guarantee - _SLACK:
            return False
        if held > 0 and volcano.deserved[cell] > 0:
            deserves = True
            above |= used > volcano.deserved[cell] + _SLACK
    return above or not deserves


@inline
def _may_reclaim(w: World, job: int) -> bool:
    """It must stay within its queue's share: under capacity, of just one thing that it needs."""
    within_all, within_any = True, False
    for part in range(parts_of(w)):
        cell, amount = _cell(w, job, part), amount_of(w, job, part)
        if amount > 0:
            within = w.own.of_cell[cell].used + amount <= w.scheduler.deserved[cell] + _SLACK
            within_all, within_any = within_all and within, within_any or within
    return within_all if w.scheduler.proportion else within_any


@implements(lift, Volcano)
def _lift(w: World, job: int, sign: int) -> None:
    w.scratch.wanted[job] += sign
    _count_used(w, job, -sign)
    suppose_gone(w, job, sign)


@inline
def _evict_for(w: World, job: int, action: int) -> None:
    """The victims' queues get no further turn in this action."""
    if action == _RECLAIM and not _may_reclaim(w, job):
        return
    # On nodes, or of several resources, the earlier victims may have freed nothing of use.
    count = lift_victims(w, job, action, not w.capacity.divisible or _resource_count(w) > 1)
    put_back(w, count)
    for place in range(count):
        victim = w.scratch.chosen[place]
        preempt(w, victim)
        _wait(w, victim, False)
        for index in range(w.clock.listed):
            w.listed[index].passed |= w.listed[index].team == team_of(w, victim)
