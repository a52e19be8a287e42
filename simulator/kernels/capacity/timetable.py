"""The reservations of one backfill pass on a site. Running jobs end at their estimates, or now.

On one pool the timetable is a step function of the GPUs that are left. On nodes a reservation
takes whole nodes, as Slurm's do, so each node has a list of the spans for which it is taken.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.kernels.capacity.calendar import find_closures, open_for
from queuetune.simulator.kernels.capacity.nodes import (
    ANY_TYPE,
    closes_nodes,
    find_room,
    has_reservations,
    holdings_of,
    is_shared,
    is_spread,
    may_use,
)
from queuetune.simulator.kernels.capacity.steps import (
    NO_STEP,
    first_lasting,
    lasts_from_now,
    list_steps,
    take,
    withholds_later,
)
from queuetune.simulator.kernels.state import Array, World, record

SPAN = record(start=np.float64, end=np.float64, node=np.int64, next=np.int64)
SIZES = record(steps=np.int64, spans=np.int64, ready_for=np.int64, ready=np.int64, seen=np.int64)
NO_SPAN = -1


class Timetable(NamedTuple):
    """Scratch, which `clear` leaves as it was found."""

    sizes: Any
    steps: Array
    spans: Array
    first_span: Array
    """By node, as are the rest."""
    ready: Array
    """When the running jobs leave room for the layouts whose demand is `sizes.ready_for`."""
    in_turn: Array
    """The `sizes.ready` nodes that are ever ready, the soonest first."""
    missing: Array
    """The units that a node lacks. `lacking` has its CPUs and memory."""
    lacking: Array
    earliest: Array
    """Infinite but for the first `sizes.seen` of `in_turn`."""
    unordered: Array
    best: Array
    whole: Array
    """What each node has. It never changes."""


@hook("scheduler")
def preempts(w: World, profile: int) -> bool:
    """Whether such a job may preempt any other."""
    return False


@hook("scheduler")
def yields(w: World, job: int, profile: int) -> bool:
    """Whether such a job could have this running one preempted now."""
    return False


@inline
def begin(w: World, table: Timetable) -> None:
    """Enter the site's advance reservations."""
    if has_reservations(w):
        find_closures(w)
        if withholds_later(w):
            list_steps(w, table)


@inline
def fits_now(w: World, table: Timetable, profile: int, length: float) -> bool:
    """Whether a job can run from now on and delay no reservation. If so, `claim` may follow."""
    if w.capacity.fewest_nodes[profile] > w.occupancy.opened[0]:
        return False
    until = w.clock.now + length
    lasts = lasts_from_now(w, table, w.capacity.units[profile], until)
    return lasts and find_room(w, profile, ANY_TYPE, until)


@inline
def note_start(w: World, table: Timetable, job: int) -> None:
    table.sizes.ready_for = 0
    if table.sizes.steps > 0:
        plan_without(w, table, job, -1)


@kernel
def plan_without(w: World, table: Timetable, job: int, sign: int) -> None:
    """Count a running job's GPUs as free in the steps (1), or as taken (-1)."""
    (first, stop), units = holdings_of(w, job), 0
    for place in range(first, stop):
        units += w.holdings[place].units
    take(table, 0, w.clock.now, w.holdings[first].due, -sign * units)


@inline
def need_steps(w: World, table: Timetable) -> None:
    if w.capacity.divisible and table.sizes.steps == 0:
        list_steps(w, table)


@kernel
def reserve(w: World, table: Timetable, profile: int, length: float, latest: float) -> bool:
    """Reserve the earliest time at which a job fits, unless that is after `latest`."""
    site, step, start, nodes = w.capacity, 0, math.inf, 0
    need_steps(w, table)
    _plan_without_victims(w, table, profile, 1)
    for index in range(site.first_layout[profile], site.first_layout[profile + 1]):
        own_step, time = _earliest(w, table, index, length, latest)
        if time <= latest and time < start:
            step, start = own_step, time
            nodes = 0 if site.divisible else _gather(w, table, index, time)
    for place in range(nodes):
        _add_span(w, table, table.best[place], start, start + length)
    if start < math.inf and table.sizes.steps > 0:
        take(table, step, start, start + length, site.units[profile])
    _plan_without_victims(w, table, profile, -1)
    return start < math.inf


@inline
def hold_chosen(w: World, table: Timetable, profile: int, until: float) -> None:
    """Keep the room that was last found for a job that cannot start yet."""
    site, now = w.capacity, w.clock.now
    for place in range(0 if site.divisible else site.choice[0].nodes):
        _add_span(w, table, site.chosen[place].node, now, until)
    if table.sizes.steps > 0:
        take(table, 0, now, until, site.units[profile])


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


@inline
def _plan_without_victims(w: World, table: Timetable, profile: int, sign: int) -> None:
    if preempts(w, profile) and table.sizes.steps > 0:
        for slot in range(w.clock.running):
            if yields(w, w.running[slot], profile):
                plan_without(w, table, w.running[slot], sign)


@inline
def _earliest(
    w: World, table: Timetable, index: int, length: float, latest: float
) -> tuple[int, float]:
    """When both the nodes and the steps have room, and in which step that is."""
    time, units = w.clock.now, w.capacity.units[w.capacity.layouts[index].profile]
    while True:
        if not w.capacity.divisible:
            time = _earliest_on_nodes(w, table, index, time, length, latest)
        if table.sizes.steps == 0 or time > latest:
            return NO_STEP, time
        step, later = first_lasting(w, table, time, units, length, latest)
        if later == time or step == NO_STEP or w.capacity.divisible:
            return step, later
        time = later


@inline
def _earliest_on_nodes(
    w: World, table: Timetable, index: int, time: float, length: float, latest: float
) -> float:
    """When enough nodes have a gap. Afterwards those nodes are the ones `earliest` by then."""
    layout = w.capacity.layouts[index]
    if table.sizes.ready_for != layout.demand or preempts(w, layout.profile):
        _find_ready(w, table, index)
    while True:
        missing, later = _find_gaps(w, table, index, time, length, latest)
        if is_spread(w, layout.nodes):
            missing = _gather(w, table, index, time) == 0
        if missing <= 0:
            return float(time)
        if later < missing:
            return math.inf
        time = _nth_least(table.unordered, later, missing - 1)
        if layout.nodes == 1:
            return float(time)


@inline
def _find_gaps(
    w: World, table: Timetable, index: int, time: float, length: float, latest: float
) -> tuple[int, int]:
    """Return how many nodes are missing at `time`, and how many later gaps are in `unordered`.

    Nodes are taken as they become ready, and only until no other could be among the first enough.
    """
    layout, sizes = w.capacity.layouts[index], table.sizes
    # Named here, since the compiler would fetch each again after every store.
    access, group, row = w.capacity.access, w.capacity.group, layout.access
    in_turn, ready_at, earliest = table.in_turn, table.ready, table.earliest
    first_span, spans, unordered = table.first_span, table.spans, table.unordered
    closing, spread = closes_nodes(w), is_spread(w, layout.nodes)
    for place in range(sizes.seen):
        earliest[in_turn[place]] = math.inf
    missing, later, sure, seen, until = 1 if spread else layout.nodes, 0, 0, 0, time
    for place in range(sizes.ready):
        node = in_turn[place]
        ready = max(ready_at[node], time)
        if ready > latest or (sure >= missing and ready > until):
            break
        seen, own = place + 1, ready
        if not access[row + group[node]]:
            continue
        if closing:
            own = _first_open_gap(w, table, node, ready, length)
        elif first_span[node] != NO_SPAN:
            own = _first_gap(spans, first_span[node], ready, length)
        earliest[node] = unordered[later] = own
        missing -= (own <= time) & (not spread)
        later += (time < own) & (own <= latest)
        sure += (time < own) & (own == ready)
        until = ready
    sizes.seen = seen
    w.records.tally.effort += 10 + seen // 2
    return missing, later


@kernel
def _gather(w: World, table: Timetable, index: int, time: float) -> int:
    """List in `best` the first nodes that are `earliest` by then. If they are too few, none."""
    layout, count = w.capacity.layouts[index], 0
    units, cpus, memory, nodes = layout.each, layout.cpus, layout.memory, layout.nodes
    earliest, best = table.earliest, table.best
    w.records.tally.effort += w.capacity.total // 32
    for node in range(w.capacity.total):
        # A spread job is the only way of its profile, so no other's nodes are overwritten.
        best[count] = node
        count += earliest[node] <= time
        if not is_spread(w, nodes):
            if count == nodes:
                return int(count)
        elif earliest[node] <= time:
            own = table.whole[node]
            units, cpus = max(units - own.units, 0), max(cpus - own.cpus, 0)
            memory = max(memory - own.memory, 0)
            if units + cpus + memory == 0:
                return int(count)
    return 0


@kernel
def _find_ready(w: World, table: Timetable, index: int) -> None:
    """A job that is spread is planned on whole nodes."""
    site, layout, now = w.capacity, w.capacity.layouts[index], w.clock.now
    ready, missing, free, holdings = table.ready, table.missing, w.occupancy.free, w.holdings
    spread, lifting, each = is_spread(w, layout.nodes), preempts(w, layout.profile), layout.each
    shared, whole, in_turn, earliest = is_shared(w), table.whole, table.in_turn, table.earliest
    total, count = site.total, 0
    for node in range(total):
        missing[node] = (whole[node].units if spread else each) - free[node]
        ready[node] = now if missing[node] <= 0 else math.inf
        earliest[node] = math.inf
    for node in range(total if shared else 0):
        lack, spare = table.lacking[node], w.occupancy.spare[node]
        lack.cpus = (whole[node].cpus if spread else layout.cpus) - spare.cpus
        lack.memory = (whole[node].memory if spread else layout.memory) - spare.memory
        ready[node] = ready[node] if max(lack.cpus, lack.memory) <= 0 else math.inf
    for node in range(total):
        in_turn[count] = node
        count += ready[node] <= now
    # Victims leave first.
    for turn in range(0 if lifting else 1, 2):
        for place in range(w.clock.holdings):
            node = holdings[place].node
            if lifting and yields(w, holdings[place].job, layout.profile) == turn:
                continue
            missing[node] -= holdings[place].units
            if shared:
                lack = table.lacking[node]
                lack.cpus -= w.held_beside[place].cpus
                lack.memory -= w.held_beside[place].memory
                if max(lack.cpus, lack.memory) > 0:
                    continue
            time = max(holdings[place].due, now) if turn else now
            if missing[node] <= 0 and time < ready[node]:
                ready[node], in_turn[count] = time, node
                count += 1
    table.sizes.ready, table.sizes.seen = count, 0
    table.sizes.ready_for = 0 if lifting else layout.demand
    w.records.tally.effort += (total + w.clock.holdings) // 10


@inline
def _first_gap(spans: Array, index: int, time: float, length: float) -> float:
    while index != NO_SPAN and spans[index].start < time + length:
        time, index = max(time, spans[index].end), spans[index].next
    return time


@kernel
def _first_open_gap(w: World, table: Timetable, node: int, time: float, length: float) -> float:
    while True:
        opened = open_for(w, w.capacity.group[node], time, length)
        time = _first_gap(table.spans, table.first_span[node], opened, length)
        if time == opened:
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
