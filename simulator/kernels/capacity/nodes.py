"""A site's nodes: their GPUs of several types, CPUs and memory, and who holds them.

Amounts are counted in whole units, so that nodes which are equally full on paper are so here.
"""

import math
from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import hook, implements, inline, kernel
from queuetune.simulator.compiling.pointers import CHECKED, move
from queuetune.simulator.kernels.capacity.calendar import Calendar, find_closures, outage_end
from queuetune.simulator.kernels.capacity.caps import Caps, count, within_caps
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
from queuetune.simulator.model.sites.placement import SPREAD

UNITS_PER_GPU = 720_720_000
"""Every number up to 16 divides it, and so does 1,000."""
UNITS_PER_CPU_OR_MIB = 720_720
ANY_TYPE = -1

# One way to place a job: so many nodes of one type, and so much on each; or so much in all, SPREAD.
LAYOUT = record(
    type=np.int32,
    nodes=np.int32,
    each=np.int64,
    cpus=np.int64,
    memory=np.int64,
    access=np.int64,
    profile=np.int32,
    demand=np.int32,  # from 1; the same for layouts that ask the same of a node
)
SEAT = record(node=np.int64, units=np.int64, cpus=np.int64, memory=np.int64)
CHOICE = record(layout=np.int64, nodes=np.int64)


class Nodes(NamedTuple):
    total: int
    divisible: bool
    """The site is one pool. It counts as one node, of which a reservation takes only a part."""
    shared: bool
    """CPUs or memory count."""
    open_above: int
    """Nodes with more free units are open. It is below any amount if a full node may be of use."""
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
    """By profile: the most GPUs that a job takes."""
    fewest_nodes: Array
    """By profile."""
    first_layout: Array
    """By profile: where its layouts begin, and those of the profile before end."""
    layouts: Array
    caps: Caps
    calendar: Calendar
    chosen: Array
    """Scratch: the seats that were last found. `choice` has their number and layout."""
    choice: Array
    reserved_from: Array
    """Scratch by node: when its first reservation begins. It is left all infinite."""


class IntricateNodes(Nodes):
    """With CPUs, memory, reservations, preemption or spread jobs. Others compile without those."""

    __slots__ = ()


class Occupancy(NamedTuple):
    free: Array
    """Units by node. Only a live cluster's jobs can make it negative."""
    spare: Array
    """CPUs and memory likewise, on shared nodes."""
    open: Array
    """The `opened[0]` open nodes: the fullest first, and then the first."""
    opened: Array
    type_free: Array
    counters: Array


@hook("capacity")
def _is_intricate(w: World) -> bool:
    return False


@implements(_is_intricate, IntricateNodes)
def _it_is(w: World) -> bool:
    return True


@inline
def is_shared(w: World) -> bool:
    return _is_intricate(w) and bool(w.capacity.shared)


@inline
def is_spread(w: World, nodes: int) -> bool:
    return _is_intricate(w) and nodes == SPREAD


@inline
def has_reservations(w: World) -> bool:
    return _is_intricate(w) and bool(w.capacity.calendar.reservations > 0)


@inline
def closes_nodes(w: World) -> bool:
    return _is_intricate(w) and bool(w.capacity.calendar.closing > 0)


@inline
def _open_above(w: World) -> int:
    return int(w.capacity.open_above) if _is_intricate(w) else 0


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
def may_use(w: World, access: int, node: int) -> bool:
    return bool(w.capacity.access[access + w.capacity.group[node]])


@inline
def _is_offered(w: World, access: int, node: int, until: float) -> bool:
    site = w.capacity
    if site.reserved_from[node] < until or not may_use(w, access, node):
        return False
    return bool(not closes_nodes(w) or site.calendar.closed_from[site.group[node]] >= until)


@kernel
def find_room(w: World, profile: int, gpu_type: int, until: float) -> bool:
    """Choose the fullest nodes that have room now, and no reservation before `until`."""
    site, state = w.capacity, w.occupancy
    for index in range(site.first_layout[profile], site.first_layout[profile + 1]):
        layout, found = site.layouts[index], 0
        if is_spread(w, layout.nodes):
            return _spread(w, index, until)
        if layout.type != ANY_TYPE and (
            state.type_free[layout.type] < layout.nodes * layout.each
            or not _serves(w, layout.type, gpu_type)
        ):
            continue
        first, opened, nodes = 0, state.opened[0], state.open
        if opened > 0 and state.free[nodes[0]] < layout.each:
            first = _place_among_open(w, layout.each, -1, opened)
        for place in range(first, opened if opened - first >= layout.nodes else 0):
            node = nodes[place]
            if not _is_offered(w, layout.access, node, until):
                continue
            if is_shared(w) and (
                state.spare[node].cpus < layout.cpus or state.spare[node].memory < layout.memory
            ):
                continue
            _seat(w, found, node, layout.each, layout.cpus, layout.memory)
            found += 1
            if found == layout.nodes:
                site.choice[0].layout, site.choice[0].nodes = index, found
                w.records.tally.effort += place // 8
                return True
        w.records.tally.effort += 1 + (opened - first) // 8
    return False


@inline
def _seat(w: World, place: int, node: int, units: int, cpus: int, memory: int) -> None:
    seat = w.capacity.chosen[place]
    seat.node, seat.units, seat.cpus, seat.memory = node, units, cpus, memory


@kernel
def _spread(w: World, index: int, until: float) -> bool:
    """Take whatever is still needed from each node, the emptiest and then the last first."""
    site, state, layout = w.capacity, w.occupancy, w.capacity.layouts[index]
    units, cpus, memory, found = layout.each, layout.cpus, layout.memory, 0
    w.records.tally.effort += state.opened[0] // 8
    for place in range(state.opened[0] - 1, -1, -1):
        node = state.open[place]
        own_units, own_cpus, own_memory = min(max(state.free[node], 0), units), 0, 0
        if is_shared(w):
            own_cpus = min(max(state.spare[node].cpus, 0), cpus)
            own_memory = min(max(state.spare[node].memory, 0), memory)
        if own_units + own_cpus + own_memory > 0 and _is_offered(w, layout.access, node, until):
            _seat(w, found, node, own_units, own_cpus, own_memory)
            units, cpus, memory = units - own_units, cpus - own_cpus, memory - own_memory
            found += 1
            if units + cpus + memory == 0:
                site.choice[0].layout, site.choice[0].nodes = index, found
                return True
    return False


@implements(find_any_room, Nodes)
def _find_any_room(w: World, job: int) -> None:
    """Failing a proper fit, overbook the emptiest nodes."""
    site, profile = w.capacity, w.jobs.profile[job]
    if closes_nodes(w):
        # It was started where no reservation was in its way, unless that was made later.
        find_closures(w)
        due = w.clock.now + max(w.jobs.estimate[job] - w.progress[job].done, 0.0)
        if find_room(w, profile, ANY_TYPE, due) or find_room(w, profile, ANY_TYPE, w.clock.now):
            return
    if find_room(w, profile, ANY_TYPE, -math.inf):
        return
    index = site.first_layout[profile]
    layout = site.layouts[index]
    nodes = max(layout.nodes, 1)
    for found in range(nodes):
        best = -1
        for node in range(site.total):
            if site.reserved_from[node] == math.inf and _roomier(w, layout.access, node, best):
                best = node
        _seat(w, found, best, layout.each, layout.cpus, layout.memory)
        site.reserved_from[best] = 0.0
    for found in range(nodes):
        site.reserved_from[site.chosen[found].node] = math.inf
    site.choice[0].layout, site.choice[0].nodes = index, nodes


@inline
def _roomier(w: World, access: int, node: int, other: int) -> bool:
    if other < 0 or may_use(w, access, node) != may_use(w, access, other):
        return other < 0 or may_use(w, access, node)
    return bool(w.occupancy.free[node] > w.occupancy.free[other])


@implements(claim, Nodes)
def _claim(w: World, job: int) -> None:
    _book(w, job)


@kernel
def _book(w: World, job: int) -> None:
    site, due = w.capacity, w.due[w.progress[job].slot]
    index, nodes = site.choice[0].layout, site.choice[0].nodes
    first = _first_due_after(w, due)
    _shift_holdings(w, first, first + nodes)
    w.progress[job].layout = index
    for place in range(nodes):
        holding, seat = w.holdings[first + place], site.chosen[place]
        holding.due, holding.job, holding.node, holding.units = due, job, seat.node, seat.units
        if is_shared(w):
            beside = w.held_beside[first + place]
            beside.cpus, beside.memory = seat.cpus, seat.memory
        _change_free(w, first + place, -1)
        if CHECKED and w.present.draws == 0 and _is_overbooked(w, seat.node):
            raise AssertionError("a node holds more than it has")
    if CHECKED and not within_caps(w, site.layouts[index].profile) and w.present.draws == 0:
        raise AssertionError("a job started against a cap")
    count(w, site.layouts[index].profile, index, 1)


@inline
def _is_overbooked(w: World, node: int) -> bool:
    state = w.occupancy
    if is_shared(w) and min(state.spare[node].cpus, state.spare[node].memory) < 0:
        return True
    return bool(state.free[node] < 0)


@inline
def _shift_holdings(w: World, first: int, to: int) -> None:
    move(w.holdings, to, w.holdings, first, w.clock.holdings - first)
    if is_shared(w):
        move(w.held_beside, to, w.held_beside, first, w.clock.holdings - first)
    w.clock.holdings += to - first


@implements(release, Nodes)
def _release(w: World, job: int) -> None:
    first, stop = _set_aside(w, job, 1)
    _shift_holdings(w, stop, first)


@implements(suppose_gone, Nodes)
def _suppose_gone(w: World, job: int, sign: int) -> None:
    _set_aside(w, job, sign)


@kernel
def _set_aside(w: World, job: int, sign: int) -> tuple[int, int]:
    """Count a running job's room as free (1), or as taken again (-1). Returns its holdings."""
    first, stop = holdings_of(w, job)
    for place in range(first, stop):
        _change_free(w, place, sign)
    count(w, running_profile(w, job), w.progress[job].layout, -sign)
    return first, stop


@inline
def running_profile(w: World, job: int) -> int:
    """Which of its partitions' profiles a running job has."""
    return int(w.capacity.layouts[w.progress[job].layout].profile)


@implements(runs_on, Nodes)
def _runs_on(w: World, job: int, gpu_type: int) -> bool:
    return _serves(w, w.capacity.type[w.holdings[holdings_of(w, job)[1] - 1].node], gpu_type)


@implements(closed_until, Nodes)
def _closed_until(w: World) -> float:
    return outage_end(w)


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
def holdings_of(w: World, job: int) -> tuple[int, int]:
    """A running job's first place in `holdings`, and that after its last."""
    stop = _first_due_after(w, w.due[w.progress[job].slot])
    while w.holdings[stop - 1].job != job:
        stop -= 1
    first = stop - 1
    while first > 0 and w.holdings[first - 1].job == job:
        first -= 1
    return first, stop


@kernel
def _change_free(w: World, holding: int, sign: int) -> None:
    site, state, node = w.capacity, w.occupancy, w.holdings[holding].node
    if is_shared(w):
        state.spare[node].cpus += sign * w.held_beside[holding].cpus
        state.spare[node].memory += sign * w.held_beside[holding].memory
    before, opened = state.free[node], state.opened[0]
    if before > _open_above(w):
        place = _place_among_open(w, before, node, opened)
        opened -= 1
        move(state.open, place, state.open, place + 1, opened - place)
    state.free[node] = after = before + sign * w.holdings[holding].units
    if after > _open_above(w):
        place = _place_among_open(w, after, node, opened)
        move(state.open, place + 1, state.open, place, opened - place)
        state.open[place] = node
        opened += 1
    state.opened[0] = opened
    state.type_free[site.type[node]] += max(after, 0) - max(before, 0)
    w.records.tally.effort += 1 + opened // 256


@inline
def _place_among_open(w: World, units: int, node: int, opened: int) -> int:
    free, low, high = w.occupancy.free, 0, opened
    while low < high:
        middle = (low + high) // 2
        other = w.occupancy.open[middle]
        if free[other] < units or (free[other] == units and other < node):
            low = middle + 1
        else:
            high = middle
    return low
