"""Gang WFQ: queues offer whole jobs in turn, with an EASY reservation for the first one blocked.

A queue's candidate is at its cursor. A cursor at the end of the line closes the queue.
"""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import entry, implements, inline, kernel
from queuetune.simulator.kernels.capacity.pool import can_start, earliest_fit, free_gpus
from queuetune.simulator.kernels.hooks import decide, hides_newcomer, may_disturb
from queuetune.simulator.kernels.lines import (
    first_within,
    out_of_reach,
    past_run,
    precedes,
    send_back,
    take,
)
from queuetune.simulator.kernels.policies.shares import update_shares
from queuetune.simulator.kernels.policies.victims import has_room, lift, lift_victims, next_victim
from queuetune.simulator.kernels.progress import estimated_left_waiting, start
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import BACKFILL_ALL, BACKFILL_NONE, NO_JOB, NO_QUEUE, World


class GangWfq(NamedTuple):
    backfill: int
    reclaim: bool
    strict: bool
    """A heavier queue always goes first, whatever it holds."""


@entry
def simulate_gang_wfq(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(may_disturb, GangWfq)
def _may_disturb(w: World, job: int) -> bool:
    return bool(w.scheduler.reclaim)


@implements(hides_newcomer, GangWfq)
def _hides_newcomer(w: World, job: int) -> bool:
    if w.scheduler.backfill == BACKFILL_ALL or w.rules.capped:
        return bool(not w.scheduler.reclaim and free_gpus(w) <= w.rules.slack)
    return out_of_reach(w, job, w.rules.gpus if w.scheduler.reclaim else free_gpus(w))


@implements(decide, GangWfq)
def _decide(w: World) -> None:
    """Start candidates until one is blocked, and then those that cannot delay it."""
    scheduler, slack = w.scheduler, w.rules.slack
    for index in range(w.rules.queues):
        w.scratch.cursor[index] = w.queue[index].first
    while scheduler.reclaim or free_gpus(w) > slack:
        index = _next_queue(w)
        if index == NO_QUEUE:
            return
        job = w.line[w.scratch.cursor[index]]
        if not (can_start(w, job) or (scheduler.reclaim and _reclaim(w, index, job))):
            if scheduler.backfill != BACKFILL_NONE and free_gpus(w) > slack:
                _pass_over(w, index)
                _backfill(w, job)
            return
        _start_candidate(w, index)


@inline
def _next_queue(w: World) -> int:
    """The open queue whose turn it is, or NO_QUEUE."""
    if w.rules.capped:
        _skip_capped(w)
    return _first_in_rank(w, True) if w.scheduler.strict else _first_in_rank(w, False)


@inline
def _first_in_rank(w: World, strict: bool) -> int:
    """That with the fewest GPUs in use for its weight; then that of the earlier candidate."""
    best, best_rank, best_job = NO_QUEUE, math.inf, 0
    for index in range(w.rules.queues):
        queue, place = w.queue[index], w.scratch.cursor[index]
        if place < queue.last:
            rank = -w.queues.weight[index] if strict else queue.used / w.queues.weight[index]
            # Usages that are equal on paper must tie, however the division rounds.
            if not strict and abs(rank - best_rank) <= 1e-12 * rank:
                rank = best_rank
            if precedes(rank, w.line[place], best_rank, best_job):
                best, best_rank, best_job = index, rank, w.line[place]
    return best


@inline
def _skip_capped(w: World) -> None:
    cursor, slack = w.scratch.cursor, w.rules.slack
    for index in range(w.rules.queues):
        last, widest = w.queue[index].last, w.queues.most[index] - w.queue[index].used
        full = widest <= slack
        cursor[index] = last if full else first_within(w, cursor[index], last, widest + slack)


@inline
def _start_candidate(w: World, index: int) -> None:
    place = w.scratch.cursor[index]
    job = w.line[place]
    take(w, index, place)
    w.scratch.cursor[index] = place + 1
    start(w, job, w.jobs.gpus[job])


@inline
def _pass_over(w: World, index: int) -> None:
    if w.scheduler.backfill == BACKFILL_ALL:
        w.scratch.cursor[index] += 1
    else:
        w.scratch.cursor[index] = w.queue[index].last


@kernel
def _backfill(w: World, blocked: int) -> None:
    """Start later candidates that cannot delay the blocked job."""
    now, slack, cursor = w.clock.now, w.rules.slack, w.scratch.cursor
    # The reservation costs a scan of the running jobs, so it waits until some candidate fits.
    reserved_for, spare = -1.0, 0.0
    while free_gpus(w) > slack:
        index = _next_queue(w)
        if index == NO_QUEUE:
            return
        job = w.line[cursor[index]]
        if can_start(w, job):
            if reserved_for < 0:
                reserved_for, spare = earliest_fit(w, blocked)
            ends_in_time = now + estimated_left_waiting(w, job) <= reserved_for
            if ends_in_time or w.jobs.gpus[job] <= spare + slack:
                spare -= 0.0 if ends_in_time else w.jobs.gpus[job]
                _start_candidate(w, index)
                continue
        _pass_over(w, index)
        _skip_hopeless(w, index, reserved_for, spare)


@inline
def _skip_hopeless(w: World, index: int, reserved_for: float, spare: float) -> None:
    """Move the cursor past jobs that cannot start. Room only shrinks during a decision."""
    first, last = w.scratch.cursor[index], w.queue[index].last
    room, now = free_gpus(w) + w.rules.slack, w.clock.now
    always = room if reserved_for < 0 else min(room, spare + w.rules.slack)
    place, looks = first, 0
    while place < last:
        job = w.line[place]
        gpus = w.jobs.gpus[job]
        if gpus <= always or (
            gpus <= room and now + estimated_left_waiting(w, job) <= reserved_for
        ):
            break
        looks += 1
        if looks % 4 == 0 and gpus > room:
            place = past_run(w, w.jobs.as_wide, place, last)
        elif looks % 4 == 0 and w.clock.paused == 0:
            place = past_run(w, w.jobs.alike, place, last)
        else:
            place += 1
    w.records.tally.effort += looks // 8
    w.scratch.cursor[index] = place


@kernel
def _reclaim(w: World, index: int, job: int) -> bool:
    """Evict the latest jobs of queues above their share, if that makes room for this job."""
    update_shares(w)
    if w.queue[index].used + w.jobs.gpus[job] > w.queue[index].share + w.rules.slack:
        return False
    for other in range(w.rules.queues):
        w.scratch.queue_gpus[other] = w.queue[other].used
        w.scratch.queue_jobs[other] = w.queue[other].running
    count = lift_victims(w, job, index, False)
    for place in range(count):
        victim = w.scratch.chosen[place]
        lift(w, victim, -1)
        send_back(w, victim)
        w.scratch.cursor[w.jobs.queue[victim]] = w.queue[w.jobs.queue[victim]].last
    return count > 0


@implements(next_victim, GangWfq)
def _next_victim(w: World, job: int, index: int) -> int:
    """Never a queue's last running job."""
    victim, scratch = NO_JOB, w.scratch
    for slot in range(w.clock.running):
        rival = w.running[slot]
        other = w.jobs.queue[rival]
        if rival > victim and scratch.queue_jobs[other] > 1 and scratch.wanted[rival] == 0:
            above = scratch.queue_gpus[other] > w.queue[other].share + w.rules.slack
            victim = rival if above else victim
    w.records.tally.effort += w.clock.running // 4
    return victim


@implements(lift, GangWfq)
def _lift(w: World, victim: int, sign: int) -> None:
    w.scratch.wanted[victim] += sign
    w.scratch.queue_gpus[w.jobs.queue[victim]] -= sign * w.jobs.gpus[victim]
    w.scratch.queue_jobs[w.jobs.queue[victim]] -= sign


@implements(has_room, GangWfq)
def _has_room(w: World, job: int, index: int) -> bool:
    wanted = w.jobs.gpus[job]
    for other in range(w.rules.queues):
        wanted += w.scratch.queue_gpus[other]
    return bool(wanted <= w.rules.gpus + w.rules.slack)
