"""A job's progress: starting, resizing, preempting and finishing it."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.kernels.capacity.pool import claim, release
from queuetune.simulator.kernels.hooks import started, stopped
from queuetune.simulator.kernels.state import NO_JOB, World
from queuetune.simulator.model.progress import checkpointed, settled

_checkpointed = inline(checkpointed)
_settled = inline(settled)


@inline
def speedup(w: World, job: int, gpus: float) -> float:
    curve = w.jobs.curve[job]
    if curve < 0:
        return gpus
    gpus = min(gpus, w.jobs.curve_points)
    whole = int(gpus)
    below: float = w.jobs.speedups[curve + whole]
    above: float = w.jobs.speedups[curve + whole + 1]
    return below + (gpus - whole) * (above - below)


@inline
def is_running(w: World, job: int) -> bool:
    slot = w.progress[job].slot
    return bool(slot < w.clock.running and w.running[slot] == job)


@inline
def is_paused(w: World, job: int) -> bool:
    slot = w.progress[job].slot
    return bool(slot < w.clock.paused and w.paused[slot] == job)


@inline
def done_by_now(w: World, job: int) -> float:
    """The useful work of a running or paused job."""
    progress = w.progress[job]
    worked = progress.rate * (w.clock.now - progress.since)
    return float(_settled(progress.done, progress.debt, worked)[0])


@inline
def estimated_left_running(w: World, job: int) -> float:
    """The work that the scheduler thinks is left. A job past its estimate has none."""
    progress = w.progress[job]
    worked = progress.rate * (w.clock.now - progress.since)
    return float(max(w.jobs.estimate[job] - progress.done + progress.debt - worked, 0.0))


@inline
def estimated_left_waiting(w: World, job: int) -> float:
    if w.clock.paused > 0 and is_paused(w, job):
        return estimated_left_running(w, job)
    return float(w.jobs.estimate[job])


@inline
def lasting(w: World, job: int, done: float) -> float:
    """How much of `done` would survive a preemption."""
    return _checkpointed(done, w.rules.checkpoint_interval * w.jobs.full_rate[job])


@inline
def set_end(w: World, job: int) -> None:
    progress = w.progress[job]
    left = max(progress.total - progress.done + progress.debt, 0.0)
    w.end[progress.slot] = progress.since + left / progress.rate


@inline
def open_progress(w: World, job: int, total: float) -> None:
    progress = w.progress[job]
    progress.done = 0.0
    progress.debt = 0.0
    progress.total = total


@inline
def start(w: World, job: int, gpus: float) -> None:
    """Start or resume a job that has been taken out of its line."""
    clock, progress = w.clock, w.progress[job]
    if clock.paused > 0 and is_paused(w, job):
        clock.paused -= 1
        moved = w.paused[clock.paused]
        w.paused[progress.slot] = moved
        w.progress[moved].slot = progress.slot
    else:
        open_progress(w, job, w.truth[job])
    slot = clock.running
    clock.running += 1
    progress.slot = slot
    progress.since = clock.now
    progress.resumed_at = clock.now
    progress.done_at_resume = progress.done
    w.running[slot] = job
    w.held[slot] = 0.0
    w.queue[w.jobs.queue[job]].running += 1
    _hold(w, job, gpus)
    if w.rules.gang:
        w.due[slot] = clock.now + (w.jobs.estimate[job] - progress.done + progress.debt)
    claim(w, job)
    started(w, job)
    if w.real:
        w.records.start[job] = min(w.records.start[job], clock.now)
        if w.errand.awaits_starts:
            count_awaited(w, job)


@inline
def count_awaited(w: World, job: int) -> None:
    if w.errand.awaited[job] > 0:
        w.errand.awaited[job] = -1
        w.records.tally.awaited -= 1


@inline
def resize(w: World, job: int, gpus: float) -> None:
    _settle(w, job)
    _hold(w, job, gpus)


@kernel
def preempt(w: World, job: int) -> None:
    """Take all of a job's GPUs. The caller puts it back in line."""
    _settle(w, job)
    _vacate(w, job)
    shelve(w, job)
    if w.progress[job].resumed_at < w.clock.now:
        charge_restart(w, job)
    elif w.real and w.records.start[job] == w.clock.now:
        # A run of no length is neither a start nor a preemption.
        w.records.start[job] = math.inf


@inline
def shelve(w: World, job: int) -> None:
    """Keep the progress of a job that holds no GPUs."""
    progress = w.progress[job]
    progress.rate = 0.0
    progress.slot = w.clock.paused
    w.paused[progress.slot] = job
    w.clock.paused += 1


@inline
def charge_restart(w: World, job: int) -> None:
    progress = w.progress[job]
    full_rate = w.jobs.full_rate[job]
    lost = progress.done - lasting(w, job, progress.done)
    progress.done -= lost
    progress.debt += w.rules.restart_cost * full_rate
    if w.real:
        w.records.preemptions[job] += 1
        w.records.wasted[job] += (w.rules.restart_cost + lost / full_rate) * w.jobs.gpus[job]


@inline
def finish(w: World, job: int) -> None:
    _vacate(w, job)
    count_demand(w, job, -1)


@inline
def count_demand(w: World, job: int, sign: int) -> None:
    """Add an arriving job to its queue's totals, or take a finished one away."""
    clock, index = w.clock, w.jobs.queue[job]
    queue = w.queue[index]
    change = sign * w.jobs.gpus[job]
    # A queue that wants more than its share both before and after leaves all shares as they are.
    if min(queue.demand, queue.demand + change) <= queue.share + w.rules.slack:
        clock.shares_stale = True
    clock.unfinished += sign
    queue.unfinished += sign
    # Totals restart from zero when they can, so that rounding errors do not pile up.
    keep = 1.0 if queue.unfinished > 0 else 0.0
    queue.demand = keep * (queue.demand + change)
    clock.demand = clock.demand + change if clock.unfinished > 0 else 0.0
    levels = w.rules.levels
    sums, caps = w.cap_sums, w.queues.caps
    row, kind = index * levels, w.jobs.kind[job] * levels
    for level in range(levels):
        sums[row + level] = keep * (sums[row + level] + sign * caps[kind + level])


@inline
def _settle(w: World, job: int) -> None:
    progress = w.progress[job]
    worked = progress.rate * (w.clock.now - progress.since)
    progress.done, progress.debt = _settled(progress.done, progress.debt, worked)
    progress.since = w.clock.now


@inline
def _hold(w: World, job: int, gpus: float) -> None:
    progress = w.progress[job]
    change = gpus - w.held[progress.slot]
    w.held[progress.slot] = gpus
    w.queue[w.jobs.queue[job]].used += change
    w.clock.used += change
    w.clock.changes += 1
    progress.rate = 1.0 if w.rules.gang else speedup(w, job, gpus)
    set_end(w, job)


@inline
def _vacate(w: World, job: int) -> None:
    stopped(w, job)
    release(w, job)
    clock, queue = w.clock, w.queue[w.jobs.queue[job]]
    slot = w.progress[job].slot
    queue.running -= 1
    queue.used = queue.used - w.held[slot] if queue.running > 0 else 0.0
    if queue.partial == job:
        queue.partial = NO_JOB
    clock.running -= 1
    clock.used = clock.used - w.held[slot] if clock.running > 0 else 0.0
    clock.changes += 1
    last = clock.running
    moved = w.running[last]
    w.running[slot] = moved
    w.held[slot] = w.held[last]
    w.due[slot] = w.due[last]
    w.end[slot] = w.end[last]
    w.end[last] = math.inf
    w.progress[moved].slot = slot
