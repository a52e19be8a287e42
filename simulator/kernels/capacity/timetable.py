"""The reservations of one backfill pass on a site. Running jobs end at their estimates, or now.

On one pool the timetable is a step function of the GPUs that are left. On nodes a reservation
takes whole nodes, as Slurm's do, so each node has a list of the spans for which it is taken.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.capacity.nodes import ANY_TYPE, find_room, may_use
from queuetune.simulator.kernels.state import Array, World, record

STEP = record(time=np.float64, room=np.int64)
SPAN = record(start=np.float64, end=np.float64, node=np.int64, next=np.int64)
SIZES = record(steps=np.int64, spans=np.int64, ready_for=np.int64)
NO_SPAN = -1


class Timetable(NamedTuple):
    """Scratch, which `clear` leaves as it was found."""

    sizes: Any
    steps: Array
    spans: Array
    first_span: Array
    """By node, as are the rest."""
    ready: Array
    """When the running jobs leave `sizes.ready_for` units free."""
    missing: Array
    earliest: Array
    unordered: Array
    best: Array


@inline
def fits_now(w: World, table: Timetable, profile: int, length: float) -> bool:
    """Whether a job can run from now on and delay no reservation. If so, `claim` may follow."""
    until = w.clock.now + length
    for step in range(table.sizes.steps):
        if step > 0 and table.steps[step].time >= until:
            break
        if table.steps[step].room < w.capacity.units[profile]:
            return False
        w.records.tally.effort += step % 16 == 15
    return find_room(w, profile, ANY_TYPE, until)


@inline
def note_start(w: World, table: Timetable, profile: int, length: float) -> None:
    table.sizes.ready_for = 0
    if table.sizes.steps > 0:
        _take_from_pool(table, 0, w.clock.now + length, w.capacity.units[profile])


@inline
def reserve(w: World, table: Timetable, profile: int, length: float, latest: float) -> bool:
    """Reserve the earliest time at which a job fits, unless that is after `latest`."""
    if w.capacity.divisible:
        return _reserve_on_pool(w, table, w.capacity.units[profile], length, latest)
    return _reserve_nodes(w, table, profile, length, latest)


@kernel
def close_nodes(w: World, table: Timetable, profile: int) -> None:
    """Let no other job start on any node that this one may use."""
    site = w.capacity
    for place in range(w.occupancy.opened[0]):
        node = w.occupancy.open[place]
        if site.reserved_from[node] == math.inf and may_use(w, site.usable[profile], node):
            _add_span(w, table, node, -math.inf, math.inf)


@inline
def clear(w: World, table: Timetable) -> None:
    for span in range(table.sizes.spans):
        node = table.spans[span].node
        table.first_span[node], w.capacity.reserved_from[node] = NO_SPAN, math.inf
    table.sizes.steps = table.sizes.spans = table.sizes.ready_for = 0


@kernel
def _reserve_on_pool(w: World, table: Timetable, units: int, length: float, latest: float) -> bool:
    if table.sizes.steps == 0:
        _list_steps(w, table)
    steps, count, first = table.steps, table.sizes.steps, 0
    for step in range(count):
        if step > first and steps[step].time >= steps[first].time + length:
            break
        if steps[step].room < units:
            first = step + 1
            if first == count or steps[first].time > latest:
                w.records.tally.effort += first // 8
                return False
    w.records.tally.effort += 2 + count // 6
    _take_from_pool(table, first, steps[first].time + length, units)
    return True


@inline
def _list_steps(w: World, table: Timetable) -> None:
    steps, last = table.steps, 0
    time, room = w.clock.now, w.occupancy.free[0]
    for place in range(w.clock.holdings):
        holding = w.holdings[place]
        if holding.due > time:
            steps[last].time, steps[last].room = time, room
            time, last = holding.due, last + 1
        room += holding.units
    steps[last].time, steps[last].room = time, room
    table.sizes.steps = last + 1
    w.records.tally.effort += w.clock.holdings // 8


@kernel
def _take_from_pool(table: Timetable, step: int, until: float, units: int) -> None:
    steps, count, first = table.steps, table.sizes.steps, step
    while step < count and steps[step].time < until:
        steps[step].room -= units
        step += 1
    if step > first and (step == count or steps[step].time > until):
        move(steps, step + 1, steps, step, count - step)
        steps[step].time, steps[step].room = until, steps[step - 1].room + units
        table.sizes.steps += 1


@kernel
def _reserve_nodes(w: World, table: Timetable, profile: int, length: float, latest: float) -> bool:
    site, start, count = w.capacity, math.inf, 0
    for index in range(site.first_layout[profile], site.first_layout[profile + 1]):
        time = _earliest_on_nodes(w, table, index, length, latest)
        if time <= latest and time < start:
            start, count, node = time, 0, 0
            while count < site.layouts[index].nodes:
                if table.earliest[node] <= time:
                    table.best[count] = node
                    count += 1
                node += 1
    for place in range(count):
        _add_span(w, table, table.best[place], start, start + length)
    return count > 0


@inline
def _earliest_on_nodes(
    w: World, table: Timetable, index: int, length: float, latest: float
) -> float:
    """When enough nodes have a gap. Afterwards those nodes are the ones `earliest` by then."""
    layout, earliest, total = w.capacity.layouts[index], table.earliest, w.capacity.total
    if table.sizes.ready_for != layout.each:
        _find_ready(w, table, layout.each)
    for node in range(total):
        earliest[node] = table.ready[node] if may_use(w, layout.access, node) else math.inf
    time = w.clock.now
    while True:
        candidates = ready = 0
        for node in range(total):
            if table.first_span[node] != NO_SPAN:
                earliest[node] = _first_gap(table, node, max(earliest[node], time), length)
            ready += earliest[node] <= time
            table.unordered[candidates] = earliest[node]
            candidates += time < earliest[node] <= latest
        w.records.tally.effort += (total + table.sizes.spans) // 4
        if ready >= layout.nodes:
            return float(time)
        if ready + candidates < layout.nodes:
            return math.inf
        time = _nth_least(table.unordered, candidates, layout.nodes - ready - 1)
        if layout.nodes == 1:
            return float(time)


@inline
def _find_ready(w: World, table: Timetable, each: int) -> None:
    now, ready, missing = w.clock.now, table.ready, table.missing
    for node in range(w.capacity.total):
        missing[node] = each - w.occupancy.free[node]
        ready[node] = now if missing[node] <= 0 else math.inf
    for place in range(w.clock.holdings):
        holding = w.holdings[place]
        missing[holding.node] -= holding.units
        if missing[holding.node] <= 0:
            ready[holding.node] = min(ready[holding.node], max(holding.due, now))
    table.sizes.ready_for = each
    w.records.tally.effort += (w.capacity.total + w.clock.holdings) // 10


@inline
def _first_gap(table: Timetable, node: int, time: float, length: float) -> float:
    index = table.first_span[node]
    while index != NO_SPAN and table.spans[index].start < time + length:
        time = max(time, table.spans[index].end)
        index = table.spans[index].next
    return time


@inline
def _add_span(w: World, table: Timetable, node: int, start: float, end: float) -> None:
    before, following = NO_SPAN, table.first_span[node]
    while following != NO_SPAN and table.spans[following].start < start:
        before, following = following, table.spans[following].next
    index = table.sizes.spans
    table.sizes.spans += 1
    span = table.spans[index]
    span.start, span.end, span.node, span.next = start, end, node, following
    if before == NO_SPAN:
        table.first_span[node], w.capacity.reserved_from[node] = index, start
    else:
        table.spans[before].next = index


@kernel
def _nth_least(values: Array, count: int, nth: int) -> float:
    """Counting from 0, by Hoare's selection, which reorders the values."""
    if nth == 0:
        least = math.inf
        for place in range(count):
            least = min(least, values[place])
        return least
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[nth], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low = left if right < nth else low
        high = right if nth < left else high
    return float(values[nth])
