"""The questions that schedulers ask of the capacity, and their answers for one pool of GPUs.

The class of `World.capacity` chooses among the answers. A site's are in nodes.py and timetable.py.
"""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.kernels.state import World

# A narrow job fits after the next few ends. A wide one may wait for hundreds.
_STEPS_BEFORE_BISECTING = 3


class Pool(NamedTuple):
    """Needs no books of its own: the clock counts the GPUs in use."""

    gpus: float


@inline
def tolerance(time: float) -> float:
    """Events closer than this happen at one instant."""
    return 1e-9 + 1e-13 * time


@inline
def free_gpus(w: World) -> float:
    return float(w.rules.gpus - w.clock.used)


@hook("capacity")
def can_start(w: World, job: int) -> bool:
    """Whether the whole job fits now. If so, the next `claim` takes the room that was found."""
    return bool(w.jobs.gpus[job] <= free_gpus(w) + w.rules.slack)


@hook("capacity")
def held_by_cap(w: World, job: int) -> bool:
    return False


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


@kernel
def earliest_fit(w: World, job: int) -> tuple[float, float]:
    """By when enough of a pool should be free for the job, and how many more GPUs will be."""
    due, held, running = w.due, w.held, w.clock.running
    spare = free_gpus(w) - w.jobs.gpus[job]
    counted_to, time, steps = -math.inf, w.clock.now, 0
    while True:
        time += tolerance(time)
        following = math.inf
        for slot in range(running):
            spare += held[slot] if counted_to < due[slot] <= time else 0.0
            following = min(following, due[slot] if due[slot] > time else math.inf)
        w.records.tally.effort += running // 8
        if spare >= -w.rules.slack or following == math.inf:
            return time, spare
        counted_to, time, steps = time, following, steps + 1
        if steps == _STEPS_BEFORE_BISECTING:
            enough = _first_due_that_frees(w, following, w.jobs.gpus[job] - free_gpus(w))
            # The last step is left to the loop, which joins ends that are a tolerance apart.
            time = max(time, enough - 4 * tolerance(enough))


@kernel
def _first_due_that_frees(w: World, low: float, gpus: float) -> float:
    """The earliest estimated end, from `low` on, by which so many GPUs are freed; else the last."""
    due, held, running = w.due, w.held, w.clock.running
    high = low
    for slot in range(running):
        high = max(high, due[slot])
    while low < high:
        middle = (low + high) / 2
        middle = middle if middle < high else low
        freed, before, after = 0.0, low, high
        for slot in range(running):
            early = due[slot] <= middle
            freed += held[slot] if early else 0.0
            before = max(before, due[slot] if early else low)
            after = min(after, high if early else due[slot])
        w.records.tally.effort += running // 8
        low, high = (low, before) if freed >= gpus - w.rules.slack else (after, high)
    return low
