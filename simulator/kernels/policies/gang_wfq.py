"""Gang WFQ: whole jobs, an EASY reservation for the first that is blocked, optional eviction."""

import math

from queuetune.simulator.kernels.compiler import inline, kernel
from queuetune.simulator.kernels.lines import precedes, send_back, take
from queuetune.simulator.kernels.policies.shares import update_shares
from queuetune.simulator.kernels.policies.target_order import (
    choose_quota_victims,
    first_in_target_order,
)
from queuetune.simulator.kernels.progress import believed_left_waiting, start, tolerance
from queuetune.simulator.kernels.state import (
    BACKFILL_ALL,
    BACKFILL_NONE,
    BY_USAGE,
    NO_JOB,
    NO_QUEUE,
    World,
)


@inline
def decide_gang_wfq(w: World) -> None:
    # Compiled apart, so that ideal WFQ does not pay for the targets' rules.
    if w.rules.ranking == BY_USAGE:
        _decide_with_reservation(w, True)
    else:
        _decide_for_target(w)


@inline
def _decide_with_reservation(w: World, ideal: bool) -> None:
    rules, cursor = w.rules, w.scratch.cursor
    _open_queues(w)
    while rules.reclaim or _free(w) > rules.slack:
        index = _next_queue(w, ideal)
        if index == NO_QUEUE:
            return
        job = w.line[cursor[index]]
        if not (_fits(w, job) or (rules.reclaim and _reclaim(w, index, job))):
            if rules.backfill != BACKFILL_NONE and _free(w) > rules.slack:
                _pass_over(w, index)
                _backfill(w, job)
            return
        _start_candidate(w, index)


@inline
def gang_hides_newcomer(w: World, index: int) -> bool:
    """Whether one more job at the back of this queue would leave the next decision unchanged."""
    rules, queue = w.rules, w.queue[index]
    if rules.backfill == BACKFILL_ALL or rules.capped:
        return bool(not rules.reclaim and _free(w) <= rules.slack)
    within_reach = rules.gpus if rules.reclaim else _free(w)
    return bool(queue.demand - queue.used > within_reach + 2 * rules.slack)


@kernel
def _decide_for_target(w: World) -> None:
    if w.rules.reserves:
        _decide_with_reservation(w, False)
        return
    if w.rules.reclaim:
        if not w.rules.rounds:
            # Volcano's allocate action comes before its reclaim.
            _start_all(w, False)
        _start_all(w, True)
    # An evicted job may still get GPUs that are left at the end.
    _start_all(w, False)


@kernel
def _start_all(w: World, evicting: bool) -> None:
    """Start what can be started, with no reservation, as Volcano and Kueue do."""
    rules, had_turn = w.rules, w.scratch.had_turn
    overtaking = rules.backfill == BACKFILL_ALL
    _open_queues(w)
    started = True
    while started:
        started = False
        for index in range(rules.queues):
            had_turn[index] = False
        while evicting or _free(w) > rules.slack:
            index = first_in_target_order(w, _free(w) if overtaking and not evicting else math.inf)
            if index == NO_QUEUE:
                break
            job = w.line[w.scratch.cursor[index]]
            if _fits(w, job) or (evicting and _evict(w, choose_quota_victims(w, index, job))):
                _start_candidate(w, index)
                had_turn[index], started = True, rules.rounds
            elif not rules.reclaim and w.jobs.gpus[job] <= w.queues.quota[index] + rules.slack:
                # Kueue keeps the free GPUs for a head that its quota covers but cannot evict for.
                break
            else:
                w.records.tally.effort += 1
                _pass_over(w, index)


@inline
def _open_queues(w: World) -> None:
    """A queue's candidate is at its cursor. A cursor at the end of the line closes the queue."""
    for index in range(w.rules.queues):
        w.scratch.cursor[index] = w.queue[index].first


@inline
def _free(w: World) -> float:
    return float(w.rules.gpus - w.clock.used)


@inline
def _fits(w: World, job: int) -> bool:
    return bool(w.jobs.gpus[job] <= _free(w) + w.rules.slack)


@inline
def _next_queue(w: World, ideal: bool) -> int:
    return _neediest_queue(w) if ideal else first_in_target_order(w, math.inf)


@inline
def _neediest_queue(w: World) -> int:
    """The open queue with the fewest GPUs in use for its weight; then the earlier candidate."""
    best, best_usage, best_job = NO_QUEUE, math.inf, 0
    for index in range(w.rules.queues):
        queue, place = w.queue[index], w.scratch.cursor[index]
        if place < queue.last:
            usage = queue.used / w.queues.weight[index]
            # Usages that are equal on paper must tie, however the division rounds.
            if abs(usage - best_usage) <= 1e-12 * usage:
                usage = best_usage
            if precedes(usage, w.line[place], best_usage, best_job):
                best, best_usage, best_job = index, usage, w.line[place]
    return best


@inline
def _start_candidate(w: World, index: int) -> None:
    place = w.scratch.cursor[index]
    job = w.line[place]
    take(w, index, place)
    w.scratch.cursor[index] = place + 1
    start(w, job, w.jobs.gpus[job])


@inline
def _pass_over(w: World, index: int) -> None:
    if w.rules.backfill == BACKFILL_ALL:
        w.scratch.cursor[index] += 1
    else:
        w.scratch.cursor[index] = w.queue[index].last


@kernel
def _backfill(w: World, blocked: int) -> None:
    """Start later candidates that cannot delay the blocked job."""
    now, slack, cursor = w.clock.now, w.rules.slack, w.scratch.cursor
    # The reservation costs a scan of the running jobs, so it waits until some candidate fits.
    reserved_for, spare = -1.0, 0.0
    while _free(w) > slack:
        index = _next_queue(w, w.rules.ranking == BY_USAGE)
        if index == NO_QUEUE:
            return
        job = w.line[cursor[index]]
        if _fits(w, job):
            if reserved_for < 0:
                reserved_for, spare = _reservation(w, blocked)
            ends_in_time = now + believed_left_waiting(w, job) <= reserved_for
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
    room, now = _free(w) + w.rules.slack, w.clock.now
    always = room if reserved_for < 0 else min(room, spare + w.rules.slack)
    place = first
    while place < last:
        job = w.line[place]
        gpus = w.jobs.gpus[job]
        if gpus <= always or (gpus <= room and now + believed_left_waiting(w, job) <= reserved_for):
            break
        place += 1
    w.records.tally.effort += (place - first) // 8
    w.scratch.cursor[index] = place


@kernel
def _reservation(w: World, job: int) -> tuple[float, float]:
    """By when enough GPUs should be free for the job, and how many more will be by then."""
    due, held, running = w.due, w.held, w.clock.running
    spare = _free(w) - w.jobs.gpus[job]
    counted_to, time = -math.inf, w.clock.now
    while True:
        time += tolerance(time)
        following = math.inf
        for slot in range(running):
            spare += held[slot] if counted_to < due[slot] <= time else 0.0
            following = min(following, due[slot] if due[slot] > time else math.inf)
        w.records.tally.effort += running // 8
        if spare >= -w.rules.slack or following == math.inf:
            return time, spare
        counted_to, time = time, following


@kernel
def _reclaim(w: World, index: int, job: int) -> bool:
    """Evict the latest jobs of queues above their share, if that makes room for this job."""
    update_shares(w)
    slack, gpus = w.rules.slack, w.jobs.gpus[job]
    if w.queue[index].used + gpus > w.queue[index].share + slack:
        return False
    excess, running, victims = w.scratch.queue_gpus, w.scratch.queue_jobs, w.scratch.chosen
    for other in range(w.rules.queues):
        excess[other] = w.queue[other].used - w.queue[other].share
        running[other] = w.queue[other].running
    missing, count, before = gpus - _free(w), 0, 2**31
    while missing > slack:
        victim = NO_JOB
        for slot in range(w.clock.running):
            rival = w.running[slot]
            other = w.jobs.queue[rival]
            if victim < rival < before and excess[other] > slack and running[other] > 1:
                victim = rival
        w.records.tally.effort += w.clock.running // 4
        if victim == NO_JOB:
            return False
        excess[w.jobs.queue[victim]] -= w.jobs.gpus[victim]
        running[w.jobs.queue[victim]] -= 1
        missing -= w.jobs.gpus[victim]
        victims[count] = victim
        count += 1
        before = victim
    return _evict(w, count)


@inline
def _evict(w: World, count: int) -> bool:
    """Send the chosen jobs back, and close their queues. False if there are none."""
    for place in range(count):
        victim = w.scratch.chosen[place]
        send_back(w, victim)
        w.scratch.cursor[w.jobs.queue[victim]] = w.queue[w.jobs.queue[victim]].last
    return count > 0
