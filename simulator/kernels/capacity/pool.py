"""The questions that schedulers ask of the capacity, and their answers for one pool of GPUs.

The class of `World.capacity` chooses among the answers. A site's are in nodes.py and timetable.py.
"""

import math
from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.kernels.state import World

# A narrow job fits after the next few ends. A wide one may wait for hundreds.
_STEPS_BEFORE_BISECTING = 3
_STEPS_FROM_LAST_ANSWER = 4
_PARTS_OF_A_GPU = 2.0**42


class Pool(NamedTuple):
    """Needs no books of its own: the clock counts the GPUs in use."""

    divisible: bool = True


@inline
def tolerance(time: float) -> float:
    """Events closer than this happen at one instant."""
    return 1e-9 + 1e-13 * time


@inline
def free_gpus(w: World) -> float:
    return float(w.rules.gpus - w.clock.used)


@inline
def can_start(w: World, job: int) -> bool:
    return bool(w.jobs.gpus[job] <= free_gpus(w) + w.rules.slack)


@inline
def over_share(w: World, job: int) -> bool:
    """Whether the job would take its queue past the most that it may hold."""
    if not w.rules.capped:
        return False
    index = w.jobs.queue[job]
    return bool(w.queue[index].used + w.jobs.gpus[job] > w.queues.most[index] + w.rules.slack)


@hook("capacity")
def held_by_cap(w: World, job: int) -> bool:
    """Such a job is passed over, and blocks nobody."""
    return over_share(w, job)


@hook("capacity")
def nodes_have_room(w: World, job: int, gpu_type: int) -> bool:
    """For a scheduler that has counted the GPUs by its quotas. If so, `claim` may follow."""
    return True


@hook("capacity")
def runs_on(w: World, job: int, gpu_type: int) -> bool:
    return True


@hook("capacity")
def suppose_gone(w: World, job: int, sign: int) -> None:
    """For `nodes_have_room`, count a running job's room as free (1), or as taken again (-1)."""


@hook("capacity")
def find_any_room(w: World, job: int) -> None:
    """Choose room for a job that is already running, whether it fits or not."""


@hook("capacity")
def claim(w: World, job: int) -> None:
    """Book the room of a job that has just started."""


@hook("capacity")
def release(w: World, job: int) -> None:
    """Give back the room of a job that is about to stop."""


@hook("capacity")
def closed_until(w: World) -> float:
    """The end of the outage that there is now; if there is none, minus infinity."""
    return -math.inf


@inline
def bits(time: float) -> int:
    """Non-negative floats order as their bits do, and integer reductions vectorize."""
    return int(np.float64(time).view(np.int64))


@inline
def from_bits(time: int) -> float:
    return float(np.int64(time).view(np.float64))


@kernel
def earliest_fit(w: World, job: int) -> tuple[float, float]:
    """By when enough of a pool should be free for the job, and how many more GPUs will be."""
    clock, missing = w.clock, w.jobs.gpus[job] - free_gpus(w)
    time, steps = clock.now, 0
    # A job that stays blocked is asked about at every event, and its answer moves little.
    first_steps = 0 if job == clock.far_job else _STEPS_BEFORE_BISECTING
    while True:
        if steps == first_steps:
            near = clock.far_fit if first_steps == 0 else math.nan
            enough = _first_due_that_frees(w, time, missing, near)
            clock.far_job, clock.far_fit = job, enough
            # The last step is left to the loop, which joins ends that are a tolerance apart.
            time = max(time, enough - 4 * tolerance(enough))
        time += tolerance(time)
        freed, _, following = _freed_by(w, time)
        if freed - missing >= -w.rules.slack or following == math.inf:
            return time, freed - missing
        time, steps = following, steps + 1


@kernel
def _first_due_that_frees(w: World, low: float, gpus: float, near: float) -> float:
    """The earliest estimated end, from `low` on, by which so many GPUs are freed; else the last.

    `near` is a guess at it, or NaN.
    """
    high, steps = _freed_by(w, math.inf)[1], 0
    while low < high:
        middle = (low + high) / 2
        if not math.isnan(near) and steps < _STEPS_FROM_LAST_ANSWER:
            middle = max(min(near, high - tolerance(high)), low)
        freed, before, after = _freed_by(w, middle if middle < high else low)
        low, high = (low, before) if freed >= gpus - w.rules.slack else (min(after, high), high)
        steps += 1
    return low


@kernel
def _freed_by(w: World, time: float) -> tuple[float, float, float]:
    """The GPUs of the jobs that are due by then, and the estimated ends on either side of it."""
    due, held, limit, never = w.due, w.held, bits(time), bits(math.inf)
    parts, before, after = 0, 0, never
    for slot in range(w.clock.running):
        own, gpus = bits(due[slot]), int(held[slot] * _PARTS_OF_A_GPU + 0.5)
        parts += gpus if own <= limit else 0
        before = max(before, own if own <= limit else 0)
        after = min(after, never if own <= limit else own)
    w.records.tally.effort += w.clock.running // 24
    return parts / _PARTS_OF_A_GPU, from_bits(before), from_bits(after)
