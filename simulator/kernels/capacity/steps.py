"""The GPUs that are left over time, on whichever nodes, as a step function.

It is the whole timetable of a pool. On nodes it is kept only for reservations of so many GPUs.
"""

import math
from typing import Any

import numpy as np

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.capacity.calendar import first_after
from queuetune.simulator.kernels.state import World, record

STEP = record(time=np.float64, room=np.int64)
NO_STEP = -1


@inline
def withholds_later(w: World) -> bool:
    calendar = w.capacity.calendar
    if calendar.changes == 0:
        return False
    return bool(calendar.change_time[calendar.changes - 1] - w.rules.origin > w.clock.now)


@kernel
def list_steps(w: World, table: Any) -> None:
    steps, calendar, time = table.steps, w.capacity.calendar, w.clock.now
    free = last = place = 0
    for node in range(w.capacity.total):
        free += w.occupancy.free[node]
    change = first_after(w, calendar.change_time, 0, calendar.changes, time)
    while time < math.inf:
        while place < w.clock.holdings and w.holdings[place].due <= time:
            free, place = free + w.holdings[place].units, place + 1
        steps[last].time = time
        steps[last].room = free - (calendar.withheld[change - 1] if change > 0 else 0)
        last += 1
        time = w.holdings[place].due if place < w.clock.holdings else math.inf
        if change < calendar.changes and calendar.change_time[change] - w.rules.origin <= time:
            time, change = calendar.change_time[change] - w.rules.origin, change + 1
    table.sizes.steps = last
    w.records.tally.effort += w.clock.holdings // 8


@inline
def lasts_from_now(w: World, table: Any, units: int, until: float) -> bool:
    for step in range(table.sizes.steps if units > 0 else 0):
        if step > 0 and table.steps[step].time >= until:
            break
        if table.steps[step].room < units:
            return False
        w.records.tally.effort += step % 16 == 15
    return True


@kernel
def first_lasting(
    w: World, table: Any, since: float, units: int, length: float, latest: float
) -> tuple[int, float]:
    """The earliest time from `since` with so many units for so long, and its step; or NO_STEP."""
    steps, count, first = table.steps, table.sizes.steps, 0
    while first + 1 < count and steps[first + 1].time <= since:
        first += 1
    for step in range(first, count if units > 0 else 0):
        if step > first and steps[step].time >= since + length:
            break
        if steps[step].room < units:
            first = step + 1
            if first == count or steps[first].time > latest:
                w.records.tally.effort += first // 8
                return NO_STEP, math.inf
            since = steps[first].time
    w.records.tally.effort += 2 + count // 6
    return first, since


@kernel
def take(table: Any, step: int, since: float, until: float, units: int) -> None:
    """`since` lies in this step. Negative units are given back."""
    steps = table.steps
    if steps[step].time < since:
        step += 1
        _insert(table, step, since, steps[step - 1].room)
    count, first = table.sizes.steps, step
    while step < count and steps[step].time < until:
        steps[step].room -= units
        step += 1
    if step > first and (step == count or steps[step].time > until):
        _insert(table, step, until, steps[step - 1].room + units)


@inline
def _insert(table: Any, step: int, time: float, room: int) -> None:
    move(table.steps, step + 1, table.steps, step, table.sizes.steps - step)
    table.steps[step].time, table.steps[step].room = time, room
    table.sizes.steps += 1
