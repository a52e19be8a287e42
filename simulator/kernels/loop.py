"""The one event loop, which plays real runs, predictions and the futures of live clusters."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import CHECKED
from queuetune.simulator.compiling.scans import SCAN_BLOCK, at_most, least
from queuetune.simulator.kernels import hooks
from queuetune.simulator.kernels.capacity.pool import closed_until, tolerance
from queuetune.simulator.kernels.history import learn
from queuetune.simulator.kernels.lines import check_lines
from queuetune.simulator.kernels.progress import count_awaited, finish, is_running
from queuetune.simulator.kernels.releases import leave, next_release, release_jobs
from queuetune.simulator.kernels.state import NO_JOB, World

# Why `play` returned.
ENDED, GAVE_UP, ARRIVAL, EXPOSED, SETTLED = range(5)
# What an event costs beside the scans that are counted one by one.
_EVENT_EFFORT = 8


@kernel
def play(w: World, watched: int, hidden: bool) -> int:
    """Go from instant to instant, until the caller is needed. The present one must be decided.

    A real world ends when its awaited jobs have, and any other when the `watched` job has. ARRIVAL
    and EXPOSED leave the instant undecided. EXPOSED is returned only if `hidden`, at the first
    instant at which a newcomer behind the watched job could matter. Otherwise the play is SETTLED
    once that job runs, if nothing can disturb it.
    """
    clock, tally = w.clock, w.records.tally
    settles = watched != NO_JOB and not hidden
    while may_go_on(w):
        if settles and is_running(w, watched) and not hooks.may_disturb(w, watched):
            return SETTLED
        time, arriving = _next_event(w), False
        if w.real:
            if tally.awaited == 0:
                return ENDED
            if clock.arrived < w.errand.jobs:
                arriving = w.jobs.submit[clock.arrived] <= time + tolerance(time)
                time = w.jobs.submit[clock.arrived] if arriving else time
        if time == math.inf:
            break
        if w.real:
            _observe(w, time)
        clock.now = time
        ended, over = _complete_jobs(w, watched)
        if clock.releases > 0:
            release_jobs(w, time + tolerance(time))
        if ended == 0 and not arriving:
            sample_crowd(w)
        if over:
            return ENDED
        if arriving:
            return ARRIVAL
        if hidden and not hooks.hides_newcomer(w, watched):
            return EXPOSED
        decide(w)
    return GAVE_UP


@inline
def may_go_on(w: World) -> bool:
    spent = w.records.tally.effort >= w.errand.effort_limit
    return not (spent or w.errand.stop[0] or w.clock.events >= w.rules.event_limit)


@kernel
def decide(w: World) -> None:
    """Let the scheduler hand out the GPUs, unless there is an outage."""
    clock = w.clock
    clock.events += 1
    w.records.tally.effort += _EVENT_EFFORT + clock.running // 32
    if clock.alarm <= clock.now:
        clock.alarm = math.inf
    reopening = closed_until(w)
    if reopening > clock.now:
        clock.alarm = reopening
    else:
        hooks.decide(w)
    if CHECKED:
        check_lines(w)


@inline
def sample_crowd(w: World) -> None:
    w.clock.crowd_sum += w.clock.unfinished
    w.clock.crowd_samples += 1


@inline
def _next_event(w: World) -> float:
    """When the next job ends or is released, or the alarm rings; infinite if none will happen."""
    earliest, first = min(w.clock.alarm, next_release(w)), 0
    while first < w.clock.running:
        earliest = min(earliest, least(w.end, first))
        first += SCAN_BLOCK
    return float(earliest)


@inline
def _observe(w: World, until: float) -> None:
    """Record the time from now to the next instant."""
    errand, tally, clock = w.errand, w.records.tally, w.clock
    while tally.probed < errand.probes and errand.probe_times[tally.probed] < until:
        for index in range(w.rules.queues):
            queue, cell = w.queue[index], tally.probed * w.rules.queues + index
            errand.probe_gpus[cell] = queue.used
            errand.probe_waiting[cell] = queue.unfinished - queue.running
        tally.probed += 1
    if clock.arrived > errand.first_scored:
        tally.busy += clock.used * (until - clock.now)


@inline
def _complete_jobs(w: World, watched: int) -> tuple[int, bool]:
    """Finish the jobs that end now. Return how many, and whether the world is over."""
    limit = w.clock.now + tolerance(w.clock.now)
    ending, slot, first = 0, 0, 0
    while first < w.clock.running:
        count, place = at_most(w.end, first, limit)
        ending += count
        slot += count * (first + place)
        first += SCAN_BLOCK
    over = False
    for _ in range(ending):
        job = w.running[slot] if ending == 1 else _earliest_ending(w, limit)
        sample_crowd(w)
        finish(w, job)
        # A prediction is short, so it need not keep `clock.oldest` up.
        if w.rules.gated or (w.real and w.rules.by_job):
            leave(w, job)
        over |= job == watched
        if w.real:
            w.records.finish[job] = w.clock.now
            count_awaited(w, job)
            over = w.records.tally.awaited == 0
            if w.rules.learning:
                learn(w, job)
    return ending, over


@kernel
def _earliest_ending(w: World, limit: float) -> int:
    job = NO_JOB
    for slot in range(w.clock.running):
        if w.end[slot] <= limit and (job == NO_JOB or w.running[slot] < job):
            job = w.running[slot]
    return job
