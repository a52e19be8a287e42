"""The choice of victims: take them in order until the job fits, then put back what is not needed.

A scheduler gives the order and keeps the books. `case` is whatever it needs to know for that.
"""

from typing import Any

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.state import NO_JOB, World


@hook("scheduler")
def next_victim(w: World, job: int, case: Any) -> int:
    """The next running job to take, or NO_JOB."""
    raise NotImplementedError


@hook("scheduler")
def lift(w: World, victim: int, sign: int) -> None:
    """Count a running job as gone (1), or as back (-1)."""
    raise NotImplementedError


@hook("scheduler")
def has_room(w: World, job: int, case: Any) -> bool:
    """Whether the job could start once the lifted ones had gone."""
    raise NotImplementedError


@kernel
def lift_victims(w: World, job: int, case: Any, sparing: bool) -> int:
    """Lift enough jobs, list them in `scratch.chosen` and return how many; or lift none.

    Without `sparing`, a victim stays one even if the later ones would have been enough.
    """
    chosen, count = w.scratch.chosen, 0
    while count == 0 or not has_room(w, job, case):
        victim = next_victim(w, job, case)
        if victim == NO_JOB:
            put_back(w, count)
            return 0
        lift(w, victim, 1)
        chosen[count], count = victim, count + 1
    for place in range(count - 2 if sparing else -1, -1, -1):
        lift(w, chosen[place], -1)
        if has_room(w, job, case):
            count -= 1
            move(chosen, place, chosen, place + 1, count - place)
        else:
            lift(w, chosen[place], 1)
    return count


@inline
def put_back(w: World, count: int) -> None:
    for place in range(count):
        lift(w, w.scratch.chosen[place], -1)
