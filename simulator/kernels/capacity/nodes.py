"""A site's capacity: nodes of several GPU types, caps on groups of jobs, and outages.

GPUs are counted in whole units, so that nodes which are equally full on paper are so here.
"""

import math
from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import implements, inline, kernel
from queuetune.simulator.compiling.pointers import CHECKED, move
from queuetune.simulator.kernels.capacity.pool import (
    claim,
    closed_until,
    find_any_room,
    held_by_cap,
    nodes_have_room,
    over_share,
    release,
    runs_on,
    suppose_gone,
)
from queuetune.simulator.kernels.state import Array, World, record

UNITS_PER_GPU = 720_720_000
"""Every number up to 16 divides it, and so does 1,000."""
ANY_TYPE = -1

# One way to place a job: so many nodes of one type, and so many units on each.
LAYOUT = record(type=np.int64, nodes=np.int64, each=np.int64, access=np.int64)
CAP = record(counter=np.int64, jobs=np.int64, units=np.int64)
COUNTER = record(jobs=np.int64, units=np.int64)


class Nodes(NamedTuple):
    total: int
    divisible: bool
    """The site is one pool. It counts as one node, of which a reservation takes only a part."""
    group: Array
    """By node, as is `type`."""
    type: Array
    untyped: int
    """The type of the nodes that take jobs of any type."""
    access: Array
    """Rows of flags by node group. A layout names the row of those that it may use."""
    usable: Array
    """By profile: the row of all the groups that its jobs may use."""
    units: Array
    """By profile: the job's GPUs."""
    first_layout: Array
    """By profile: where its layouts begin, and those of the profile before end."""
    layouts: Array
    first_cap: Array
    caps: Array
    outages: int
    outage_from: Array
    """Ascending and disjoint, in seconds after the history's first arrival."""
    outage_until: Array
    chosen: Array
    """Scratch: the nodes that were last found. `choice` holds their layout."""
    choice: Array
    reserved_from: Array
    """Scratch by node: when its first reservation begins. It is left all infinite."""


class Occupancy(NamedTuple):
    free: Array
    """Units by node. Only a live cluster's jobs can make it negative."""
    open: Array
    """The `opened[0]` nodes with anything free: the fullest first, and then the first."""
    opened: Array
    type_free: Array
    counters: Array


@implements(held_by_cap, Nodes)
def _held_by_cap(w: World, job: int) -> bool:
    return over_share(w, job) or not within_caps(w, w.jobs.profile[job])


@implements(nodes_have_room, Nodes)
def _nodes_have_room(w: World, job: int, gpu_type: int) -> bool:
    return find_room(w, w.jobs.profile[job], gpu_type, -math.inf)


@inline
def _serves(w: World, node_type: int, gpu_type: int) -> bool:
    return bool(gpu_type in (ANY_TYPE, node_type) or node_type == w.capacity.untyped)


@inline
def within_caps(w: World, profile: int) -> bool:
    site = w.capacity
    for place in range(site.first_cap[profile], site.first_cap[profile + 1]):
        cap = site.caps[place]
        counter = w.occupancy.counters[cap.counter]
        if counter.jobs >= cap.jobs or counter.units + site.units[profile] > cap.units:
            return False
    return True


@inline
def may_use(w: World, access: int, node: int) -> bool:
    return bool(w.capacity.access[access + w.capacity.group[node]])


@kernel
def find_room(w: World, profile: int, gpu_type: int, until: float) -> bool:
    """Choose the fullest nodes that have room now, and no reservation before `until`."""
    site, state = w.capacity, w.occupancy
    for index in range(site.first_layout[profile], site.first_layout[profile + 1]):
        layout, found = site.layouts[index], 0
        if not _serves(w, layout.type, gpu_type):
            continue
        if state.type_free[layout.type] < layout.nodes * layout.each:
            continue
        for place in range(state.opened[0]):
            node = state.open[place]
            fits = state.free[node] >= layout.each and site.reserved_from[node] >= until
            if fits and may_use(w, layout.access, node):
                site.chosen[found] = node
                found += 1
                if found == layout.nodes:
                    site.choice[0].nodes, site.choice[0].each = found, layout.each
                    w.records.tally.effort += place // 8
                    return True
        w.records.tally.effort += state.opened[0] // 8
    return False


@implements(find_any_room, Nodes)
def _find_any_room(w: World, job: int) -> None:
    """Failing a proper fit, overbook the emptiest nodes."""
    site, profile = w.capacity, w.jobs.profile[job]
    if find_room(w, profile, ANY_TYPE, -math.inf):
        return
    first = site.first_layout[profile]
    placeable = first < site.first_layout[profile + 1]
    count = site.layouts[first].nodes if placeable else 1
    for found in range(count):
        best = -1
        for node in range(site.total):
            allowed = not placeable or may_use(w, site.layouts[first].access, node)
            emptier = best < 0 or w.occupancy.free[node] > w.occupancy.free[best]
            if allowed and emptier and site.reserved_from[node] == math.inf:
                best = node
        site.chosen[found], site.reserved_from[best] = best, 0.0
    for found in range(count):
        site.reserved_from[site.chosen[found]] = math.inf
    site.choice[0].nodes, site.choice[0].each = count, site.units[profile] // count


@implements(claim, Nodes)
def _claim(w: World, job: int) -> None:
    _book(w, job)


@kernel
def _book(w: World, job: int) -> None:
    site, due = w.capacity, w.due[w.progress[job].slot]
    count, each = site.choice[0].nodes, site.choice[0].each
    first = _first_due_after(w, due)
    move(w.holdings, first + count, w.holdings, first, w.clock.holdings - first)
    w.clock.holdings += count
    for place in range(count):
        holding = w.holdings[first + place]
        holding.due, holding.job, holding.node, holding.units = due, job, site.chosen[place], each
        _change_free(w, holding.node, -each)
        if CHECKED and w.occupancy.free[holding.node] < 0 and w.present.draws == 0:
            raise AssertionError("a node holds more than it has")
    if CHECKED and not within_caps(w, w.jobs.profile[job]) and w.present.draws == 0:
        raise AssertionError("a job started against a cap")
    _count(w, job, 1)


@implements(release, Nodes)
def _release(w: World, job: int) -> None:
    first, stop = _set_aside(w, job, 1)
    move(w.holdings, first, w.holdings, stop, w.clock.holdings - stop)
    w.clock.holdings -= stop - first


@implements(suppose_gone, Nodes)
def _suppose_gone(w: World, job: int, sign: int) -> None:
    _set_aside(w, job, sign)


@kernel
def _set_aside(w: World, job: int, sign: int) -> tuple[int, int]:
    """Count a running job's room as free (1), or as taken again (-1). Returns its holdings."""
    first = stop = _last_holding(w, job) + 1
    while first > 0 and w.holdings[first - 1].job == job:
        first -= 1
        _change_free(w, w.holdings[first].node, sign * w.holdings[first].units)
    _count(w, job, -sign)
    return first, stop


@implements(runs_on, Nodes)
def _runs_on(w: World, job: int, gpu_type: int) -> bool:
    return _serves(w, w.capacity.type[w.holdings[_last_holding(w, job)].node], gpu_type)


@implements(closed_until, Nodes)
def _closed_until(w: World) -> float:
    site, origin, now = w.capacity, w.rules.origin, w.clock.now
    low, high = 0, site.outages
    while low < high:
        middle = (low + high) // 2
        if site.outage_from[middle] - origin <= now:
            low = middle + 1
        else:
            high = middle
    return float(site.outage_until[low - 1] - origin) if low > 0 else -math.inf


@inline
def _first_due_after(w: World, time: float) -> int:
    low, high = 0, w.clock.holdings
    while low < high:
        middle = (low + high) // 2
        if w.holdings[middle].due <= time:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _last_holding(w: World, job: int) -> int:
    place = _first_due_after(w, w.due[w.progress[job].slot]) - 1
    while w.holdings[place].job != job:
        place -= 1
    return place


@inline
def _count(w: World, job: int, sign: int) -> None:
    site, profile = w.capacity, w.jobs.profile[job]
    for place in range(site.first_cap[profile], site.first_cap[profile + 1]):
        counter = w.occupancy.counters[site.caps[place].counter]
        counter.jobs += sign
        counter.units += sign * site.units[profile]
    w.records.tally.effort += 2


@kernel
def _change_free(w: World, node: int, change: int) -> None:
    state = w.occupancy
    before, opened = state.free[node], state.opened[0]
    if before > 0:
        place = _place_among_open(w, node, opened)
        opened -= 1
        move(state.open, place, state.open, place + 1, opened - place)
    state.free[node] = after = before + change
    if after > 0:
        place = _place_among_open(w, node, opened)
        move(state.open, place + 1, state.open, place, opened - place)
        state.open[place] = node
        opened += 1
    state.opened[0] = opened
    state.type_free[w.capacity.type[node]] += max(after, 0) - max(before, 0)
    w.records.tally.effort += 1 + opened // 256


@inline
def _place_among_open(w: World, node: int, opened: int) -> int:
    free, low, high = w.occupancy.free, 0, opened
    while low < high:
        middle = (low + high) // 2
        other = w.occupancy.open[middle]
        if free[other] < free[node] or (free[other] == free[node] and other < node):
            low = middle + 1
        else:
            high = middle
    return low
