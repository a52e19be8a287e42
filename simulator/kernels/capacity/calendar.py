"""What is known in advance to take capacity: outages and advance reservations.

Times in the tables are seconds after the history's first arrival.
"""

import math
from typing import NamedTuple

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.kernels.state import Array, World


class Calendar(NamedTuple):
    outages: int
    outage_from: Array
    """Ascending and disjoint."""
    outage_until: Array
    reservations: int
    reservation_ends: Array
    """Ascending."""
    closing: int
    """How many node groups there are, if any reservation takes whole nodes; else 0."""
    first_closure: Array
    """By node group: the rows, ascending and disjoint, in which a reservation has its nodes."""
    last_closure: Array
    closure_from: Array
    closure_until: Array
    changes: int
    """In how many units reservations withhold, on whichever nodes. The last change is to none."""
    change_time: Array
    withheld: Array
    closed_from: Array
    """Scratch by node group: when its next closure begins. Minus infinity if it is closed."""


@kernel
def first_after(w: World, times: Array, low: int, high: int, time: float) -> int:
    """The first row from `low` whose time is later than this one of the clock, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        if times[middle] - w.rules.origin <= time:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def outage_end(w: World) -> float:
    calendar = w.capacity.calendar
    if calendar.outages == 0:
        return -math.inf
    begun = first_after(w, calendar.outage_from, 0, calendar.outages, w.clock.now)
    return float(calendar.outage_until[begun - 1] - w.rules.origin) if begun > 0 else -math.inf


@inline
def next_reservation_end(w: World) -> float:
    calendar = w.capacity.calendar
    row = first_after(w, calendar.reservation_ends, 0, calendar.reservations, w.clock.now)
    if row == calendar.reservations:
        return math.inf
    return float(calendar.reservation_ends[row] - w.rules.origin)


@inline
def find_closures(w: World) -> None:
    """Bring `closed_from` up to date."""
    calendar, now = w.capacity.calendar, w.clock.now
    for group in range(calendar.closing):
        last = calendar.last_closure[group]
        row = first_after(w, calendar.closure_until, calendar.first_closure[group], last, now)
        begins = calendar.closure_from[row] - w.rules.origin if row < last else math.inf
        calendar.closed_from[group] = begins if begins > now else -math.inf


@kernel
def open_for(w: World, group: int, time: float, length: float) -> float:
    """The first moment, from this one on, after which a group's nodes are open for so long."""
    calendar, origin = w.capacity.calendar, w.rules.origin
    last = calendar.last_closure[group]
    row = first_after(w, calendar.closure_until, calendar.first_closure[group], last, time)
    while row < last and calendar.closure_from[row] - origin < time + length:
        time, row = calendar.closure_until[row] - origin, row + 1
    return time
