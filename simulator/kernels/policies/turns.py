"""Steps that gang schedulers on a pool share: queues offer candidates in turn; EASY backfill.

Their tables must have `backfill` and `reclaim`.
"""

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.kernels.capacity.pool import can_start, earliest_fit, free_gpus
from queuetune.simulator.kernels.lines import past_run, send_back, take
from queuetune.simulator.kernels.progress import estimated_left_waiting, start
from queuetune.simulator.kernels.state import BACKFILL_ALL, BACKFILL_NONE, NO_QUEUE, World


@hook("scheduler")
def next_queue(w: World) -> int:
    """The open queue whose turn it is, or NO_QUEUE."""
    raise NotImplementedError


@hook("scheduler")
def make_room(w: World, index: int, job: int) -> bool:
    """Evict others for a candidate that does not fit, and say whether it now does."""
    return False


@inline
def start_with_reservation(w: World) -> None:
    """Start candidates until one is blocked, and then those that cannot delay it."""
    scheduler, slack = w.scheduler, w.rules.slack
    open_queues(w)
    while scheduler.reclaim or free_gpus(w) > slack:
        index = next_queue(w)
        if index == NO_QUEUE:
            return
        job = w.line[w.scratch.cursor[index]]
        if not (can_start(w, job) or (scheduler.reclaim and make_room(w, index, job))):
            if scheduler.backfill != BACKFILL_NONE and free_gpus(w) > slack:
                pass_over(w, index)
                _backfill(w, job)
            return
        start_candidate(w, index)


@inline
def line_hides_newcomer(w: World, job: int, overtaking: bool) -> bool:
    """Whether a job that joined this one's line could not be reached in the next decision."""
    queue, slack = w.queue[w.jobs.queue[job]], w.rules.slack
    if overtaking:
        return bool(not w.scheduler.reclaim and free_gpus(w) <= slack)
    within_reach = w.rules.gpus if w.scheduler.reclaim else free_gpus(w)
    return bool(queue.demand - queue.used > within_reach + 2 * slack)


@inline
def open_queues(w: World) -> None:
    """A queue's candidate is at its cursor. A cursor at the end of the line closes the queue."""
    for index in range(w.rules.queues):
        w.scratch.cursor[index] = w.queue[index].first


@inline
def start_candidate(w: World, index: int) -> None:
    place = w.scratch.cursor[index]
    job = w.line[place]
    take(w, index, place)
    w.scratch.cursor[index] = place + 1
    start(w, job, w.jobs.gpus[job])


@inline
def pass_over(w: World, index: int) -> None:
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
        index = next_queue(w)
        if index == NO_QUEUE:
            return
        job = w.line[cursor[index]]
        if can_start(w, job):
            if reserved_for < 0:
                reserved_for, spare = earliest_fit(w, blocked)
            ends_in_time = now + estimated_left_waiting(w, job) <= reserved_for
            if ends_in_time or w.jobs.gpus[job] <= spare + slack:
                spare -= 0.0 if ends_in_time else w.jobs.gpus[job]
                start_candidate(w, index)
                continue
        pass_over(w, index)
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


@inline
def evict(w: World, count: int) -> bool:
    """Send the chosen jobs back, and close their queues. False if there are none."""
    for place in range(count):
        victim = w.scratch.chosen[place]
        send_back(w, victim)
        w.scratch.cursor[w.jobs.queue[victim]] = w.queue[w.jobs.queue[victim]].last
    return count > 0
