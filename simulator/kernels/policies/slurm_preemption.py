"""Slurm's preemption: the choice of victims, their grace time, and what becomes of them.

A site that preempts has a class of its own, so that no other pays for any of this.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import implements, inline, kernel
from queuetune.simulator.kernels.capacity.calendar import next_reservation_end
from queuetune.simulator.kernels.capacity.nodes import (
    UNITS_PER_GPU,
    holdings_of,
    may_use,
    running_profile,
)
from queuetune.simulator.kernels.capacity.pool import free_gpus, suppose_gone
from queuetune.simulator.kernels.capacity.timetable import (
    fits_now,
    hold_chosen,
    need_steps,
    plan_without,
    preempts,
    yields,
)
from queuetune.simulator.kernels.hooks import decide, may_disturb, started
from queuetune.simulator.kernels.policies.slurm import (
    BLOCKED,
    EVICTED,
    NO_PROFILE,
    PENDING,
    Slurm,
    charge_job,
    make_pass,
    make_room,
    may_make_room,
    place_in_line,
    plan_blocked,
)
from queuetune.simulator.kernels.policies.victims import (
    has_room,
    lift,
    lift_victims,
    next_victim,
    put_back,
)
from queuetune.simulator.kernels.progress import done_by_now, is_paused, preempt
from queuetune.simulator.kernels.releases import release_at, release_jobs
from queuetune.simulator.kernels.state import NO_JOB, Array, World, record

# By profile. Jobs of one `kind` preempt, and are preempted by, the same others.
FATE = record(
    kind=np.int64,
    preempts=np.bool_,
    preemptible=np.bool_,
    cancelled=np.bool_,
    grace=np.float64,
    exempt=np.float64,
    priority=np.float64,
)
PREEMPTIBLE_JOB = record(
    eligible=np.float64,
    next=np.int64,
    evict_at=np.float64,  # of a running job; infinite until it is chosen as a victim
    requeued_after=np.int64,  # of a paused job: how many jobs had arrived by then
)
HUNT = record(
    candidates=np.int64,  # in `scratch.job`
    tried=np.int64,
    within_reach=np.float64,  # units that are free, or whose jobs may be preempted; -1 if none may
    cancelled=np.bool_,  # a job's end was set to now, which the loop must see to first
)
# Slurm's `reorder_count` is 1, which makes it choose three times.
_ROUNDS = 3


class Preemption(NamedTuple):
    fates: Array
    kinds: int
    prey: Array
    """By the kind that preempts, and then that of the victim."""
    youngest_first: bool
    requeue_delay: float
    hunt: Any
    """Scratch."""


class PreemptingSlurm(Slurm):
    __slots__ = ()


@implements(decide, PreemptingSlurm)
def _decide(w: World) -> None:
    hunt, clock = w.scheduler.preemption.hunt, w.clock
    hunt.cancelled = False
    for slot in range(clock.running - 1, -1, -1):
        if w.by_job[w.running[slot]].evict_at <= clock.now:
            _evict(w, w.running[slot])
    # An eviction may free more than its job needs, so the pass then begins again.
    while not hunt.cancelled:
        release_jobs(w, clock.now)
        _measure_reach(w)
        if not make_pass(w):
            break
    clock.alarm = next_reservation_end(w)
    for slot in range(clock.running):
        job = w.running[slot]
        for time in (w.by_job[job].evict_at, _exempt_until(w, job)):
            clock.alarm = min(clock.alarm, time if time > clock.now else math.inf)
    w.records.tally.effort += clock.running // 2


@implements(started, PreemptingSlurm)
def _started(w: World, job: int) -> None:
    w.by_job[job].evict_at = math.inf
    charge_job(w, job, 1)


@implements(may_disturb, PreemptingSlurm)
def _may_disturb(w: World, job: int) -> bool:
    profile, disturbed = w.jobs.profile[job], False
    while profile != NO_PROFILE:
        disturbed |= w.scheduler.preemption.fates[profile].preemptible
        profile = w.scheduler.standings[profile].next_partition
    return disturbed


@implements(place_in_line, PreemptingSlurm)
def _place_in_line(w: World, job: int) -> int:
    """Slurm gives a requeued job a new time of submission."""
    if is_paused(w, job) and w.by_job[job].requeued_after > job:
        return int((2 * w.by_job[job].requeued_after - 1) * w.errand.jobs + job)
    return int(2 * job * w.errand.jobs)


@implements(preempts, PreemptingSlurm)
def _preempts(w: World, profile: int) -> bool:
    return bool(w.scheduler.preemption.fates[profile].preempts)


@implements(yields, PreemptingSlurm)
def _yields(w: World, job: int, profile: int) -> bool:
    rules = w.scheduler.preemption
    kind = rules.fates[profile].kind * rules.kinds + _fate(w, job).kind
    return bool(rules.prey[kind]) and _is_exposed(w, job)


@implements(may_make_room, PreemptingSlurm)
def _may_make_room(w: World, profile: int) -> bool:
    reach = w.scheduler.preemption.hunt.within_reach
    return preempts(w, profile) and bool(w.capacity.units[profile] <= reach)


@inline
def _fate(w: World, job: int) -> Any:
    return w.scheduler.preemption.fates[running_profile(w, job)]


@inline
def _began(w: World, job: int) -> float:
    progress = w.progress[job]
    live = progress.resumed_at == -math.inf
    return float(progress.since - progress.done_at_resume if live else progress.resumed_at)


@inline
def _exempt_until(w: World, job: int) -> float:
    return float(_began(w, job) + _fate(w, job).exempt)


@inline
def _is_exposed(w: World, job: int) -> bool:
    """Not in the instant of its start, or two jobs could take turns for ever."""
    return bool(_exempt_until(w, job) <= w.clock.now and w.progress[job].resumed_at < w.clock.now)


@inline
def _measure_reach(w: World) -> None:
    units, found = 1 + (free_gpus(w) + w.rules.slack) * UNITS_PER_GPU, False
    for place in range(w.clock.holdings if w.clock.listed > 0 else 0):
        holding = w.holdings[place]
        if _fate(w, holding.job).preemptible and _is_exposed(w, holding.job):
            units, found = units + holding.units, True
    w.scheduler.preemption.hunt.within_reach = units if found else -1.0


@implements(make_room, PreemptingSlurm)
def _make_room(w: World, job: int, index: int) -> int:
    profile, length = w.listed[index].profile, w.listed[index].length
    if not may_make_room(w, profile):
        return BLOCKED
    plan_blocked(w)
    need_steps(w, w.scheduler.timetable)
    victims = _choose_victims(w, job, index) if _list_candidates(w, job, index) else 0
    if victims == 0:
        return BLOCKED
    now, last, outcome = w.clock.now, w.clock.now, PENDING
    for place in range(victims):
        victim = w.scratch.chosen[place]
        own = w.by_job[victim]
        own.evict_at = min(own.evict_at, now + _fate(w, victim).grace)
        last = max(last, own.evict_at)
        if own.evict_at <= now:
            if w.scheduler.timetable.sizes.steps > 0 and not _fate(w, victim).cancelled:
                plan_without(w, w.scheduler.timetable, victim, 1)
            _evict(w, victim)
            outcome = EVICTED
    if outcome == PENDING:
        hold_chosen(w, w.scheduler.timetable, profile, last + length)
    return outcome


@kernel
def _list_candidates(w: World, job: int, index: int) -> bool:
    """Those on its nodes that the job may preempt, in Slurm's order; if all would be enough."""
    profile, candidates, count = w.listed[index].profile, w.scratch.job, 0
    for slot in range(w.clock.running):
        other = w.running[slot]
        if yields(w, other, profile) and _is_in_the_way(w, other, w.capacity.usable[profile]):
            candidates[count], count = other, count + 1
            lift(w, other, 1)
    enough = count > 0 and has_room(w, job, index)
    for place in range(count):
        lift(w, candidates[place], -1)
    w.records.tally.effort += w.clock.running // 2
    for source in range(1, count if enough else 0):
        other, place = candidates[source], source
        while place > 0 and _goes_before(w, other, candidates[place - 1]):
            candidates[place], place = candidates[place - 1], place - 1
        candidates[place] = other
        w.records.tally.effort += (source - place) // 2
    w.scheduler.preemption.hunt.candidates = count
    return enough


@inline
def _is_in_the_way(w: World, job: int, access: int) -> bool:
    (first, stop), found = holdings_of(w, job), False
    for place in range(first, stop):
        found |= may_use(w, access, w.holdings[place].node)
    return found


@kernel
def _goes_before(w: World, job: int, other: int) -> bool:
    """Jobs in their grace time come first, so that no more are chosen in their place."""
    doomed, other_doomed = w.by_job[job].evict_at < math.inf, w.by_job[other].evict_at < math.inf
    if doomed != other_doomed:
        return bool(doomed)
    if w.scheduler.preemption.youngest_first:
        return (-_began(w, job), job) < (-_began(w, other), other)
    (first, stop), (other_first, other_stop) = holdings_of(w, job), holdings_of(w, other)
    own = _fate(w, job).priority, stop - first, job
    return own < (_fate(w, other).priority, other_stop - other_first, other)


@kernel
def _choose_victims(w: World, job: int, index: int) -> int:
    """List them in `scratch.chosen`, and leave the job's seats in the capacity's `chosen`.

    Slurm takes candidates until the job fits. It tries again with the last one first, and the
    others by how many of the job's nodes they hold. It spares those that hold none.
    """
    candidates, held, lifted, count = w.scratch.job, w.scratch.key, w.scratch.chosen, 0
    for _ in range(_ROUNDS):
        for source in range(count):
            other, place = lifted[source], source
            nodes = math.inf if source == count - 1 else _chosen_nodes_held(w, other)
            while place > 0 and held[place - 1] < nodes:
                candidates[place], held[place] = candidates[place - 1], held[place - 1]
                place -= 1
            candidates[place], held[place] = other, nodes
        w.scheduler.preemption.hunt.tried = 0
        count = lift_victims(w, job, index, False)
        put_back(w, count)
    victims = 0
    for place in range(count):
        if _chosen_nodes_held(w, lifted[place]) > 0:
            lifted[victims], victims = lifted[place], victims + 1
    return victims


@kernel
def _chosen_nodes_held(w: World, job: int) -> int:
    (first, stop), count = holdings_of(w, job), 0
    for place in range(first, stop):
        for seat in range(w.capacity.choice[0].nodes):
            count += w.capacity.chosen[seat].node == w.holdings[place].node
    return count


@implements(next_victim, PreemptingSlurm)
def _next_victim(w: World, job: int, case: Any) -> int:
    hunt = w.scheduler.preemption.hunt
    hunt.tried += 1
    return int(w.scratch.job[hunt.tried - 1]) if hunt.tried <= hunt.candidates else NO_JOB


@implements(lift, PreemptingSlurm)
def _lift(w: World, victim: int, sign: int) -> None:
    suppose_gone(w, victim, sign)
    if w.scheduler.timetable.sizes.steps > 0:
        plan_without(w, w.scheduler.timetable, victim, sign)


@implements(has_room, PreemptingSlurm)
def _has_room(w: World, job: int, case: Any) -> bool:
    return fits_now(w, w.scheduler.timetable, w.listed[case].profile, w.listed[case].length)


@kernel
def _evict(w: World, job: int) -> None:
    rules = w.scheduler.preemption
    if not _fate(w, job).cancelled:
        preempt(w, job)
        w.by_job[job].requeued_after = w.clock.arrived
        release_at(w, w.clock.now + rules.requeue_delay, job)
        return
    if w.real:
        w.records.preemptions[job] += 1
        w.records.wasted[job] += done_by_now(w, job) * w.jobs.gpus[job]
    w.end[w.progress[job].slot] = w.clock.now
    rules.hunt.cancelled = True
