"""The questions that schedulers ask of the capacity, and their answers for one pool of GPUs.

The class of `World.capacity` chooses among the answers. A site's are in nodes.py and timetable.py.
"""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.kernels.state import World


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
