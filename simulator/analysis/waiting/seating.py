"""Which nodes the jobs of a schedule ran on.

No history says so. Each job is put where the site's rule would have put it when it started: on
the fullest nodes that fit, and then the first.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.simulator.analysis.waiting.schedule import Schedule
from queuetune.simulator.analysis.waiting.spans import SLACK
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.placement import size_of

UNITS = 720_720_000
"""To a GPU. Whole numbers, so that nodes which are equally full on paper are so here."""
_Seats = list[tuple[int, int, float, float]]
"""Nodes, each with the units, CPUs and memory that a job holds there."""


class Layout(NamedTuple):
    """One way to place a job: so many nodes of these groups, and so much on each."""

    groups: tuple[int, ...]
    nodes: int
    each: int
    cpus: float
    memory: float


class Need(NamedTuple):
    gpus: float
    groups: tuple[int, ...]
    """All that it may use."""
    layouts: tuple[Layout, ...]
    """None if it can only be spread over whatever is free."""
    cpus: float
    memory: float


class Changes(NamedTuple):
    """Each time that a node's free units changed."""

    moment: Floats
    group: Ints
    before: Floats
    after: Floats
    beside: Floats
    """On shared nodes, four rows: the spare CPUs and memory before, and after. Else none."""


class Seating:
    """If `divisible`, only the GPUs of each group are counted, as if it were one node."""

    def __init__(self, groups: Sequence[NodeGroup], divisible: bool) -> None:
        self._divisible = divisible
        sizes = [[x.count * x.gpus] if divisible else [x.gpus] * x.count for x in groups]
        self._group = [index for index, own in enumerate(sizes) for _ in own]
        self._free = [size * UNITS for own in sizes for size in own]
        # Each group also has a node with no GPUs, for the jobs that a record has too many.
        self._first_spare = len(self._free)
        self._group += range(len(groups))
        self._free += [0] * len(groups)
        self._scale = len(self._free)
        self._shared = any(x.cpus or x.memory for x in groups)
        self._beside = [size_of(groups[group])[1:] for group in self._group]
        self._open_above = -1 if self._shared else 0
        self._open: list[list[int]] = [[] for _ in groups]
        """By group: `free * scale + node` of each node that may take a job, in order."""
        for node in range(self._first_spare):
            self._open[self._group[node]].append(self._free[node] * self._scale + node)
        self._log = array("d")

    def replay(self, schedule: Schedule, needs: Sequence[Need], of_job: Ints) -> Changes:
        starts, ends, kinds = schedule.start.tolist(), schedule.end.tolist(), of_job.tolist()
        seated: dict[int, _Seats] = {}
        standing: dict[int, None] = {}
        stop = current_stop()

        def seat(row: int, now: float) -> None:
            seats = seated[row] = self._seats_for(needs[kinds[row]])
            self._change(seats, -1, now)
            if seats[-1][0] >= self._first_spare:
                standing[row] = None

        for event in schedule.events():
            if event >= 0:
                seat(event, starts[event])
                continue
            row = ~event
            self._change(seated.pop(row), 1, ends[row])
            standing.pop(row, None)
            if standing:
                # It will have started on these very nodes, by a clock that was a little off.
                other, now = standing.popitem()[0], ends[row]
                self._change(seated[other], 1, now)
                seat(other, now)
            if not row % 10_000:
                stop.check()
        log = np.frombuffer(self._log).reshape(-1, 8 if self._shared else 4).T
        return Changes(log[0], log[1].astype(np.int64), log[2], log[3], log[4:])

    def _seats_for(self, need: Need) -> _Seats:
        scale = self._scale
        for groups, count, each, cpus, memory in need.layouts:
            if self._divisible:
                if sum(self._free[group] for group in groups) >= count * each:
                    return self._spread(need, count * each, groups, groups[0])
                continue
            found: list[int] = []
            for group in groups:
                first = bisect_left(line := self._open[group], each * scale)
                if not self._shared:
                    found += line[first : first + count]
                    continue
                fitting = (x for x in islice(line, first, None) if self._has(x, cpus, memory))
                found += islice(fitting, count)
            if len(found) >= count:
                return [(key % scale, each, cpus, memory) for key in sorted(found)[:count]]
        # It did start, so the others were packed better than was thought. It fills their gaps.
        keys = sorted(key for group in need.groups for key in self._open[group])
        nodes = [key % scale for key in keys]
        if not need.gpus and nodes:
            return [(max(nodes, key=self._beside.__getitem__), 0, need.cpus, need.memory)]
        return self._spread(need, round(need.gpus * UNITS), nodes, need.groups[0])

    def _has(self, key: int, cpus: float, memory: float) -> bool:
        spare_cpus, spare_memory = self._beside[key % self._scale]
        return spare_cpus + SLACK >= cpus and spare_memory + SLACK >= memory

    def _spread(self, need: Need, units: int, nodes: Iterable[int], group: int) -> _Seats:
        """Its CPUs and memory go with its GPUs."""
        seats, cpus, memory = [], need.cpus / (units or 1), need.memory / (units or 1)
        for node in nodes:
            if (taken := min(self._free[node], units)) > 0:
                seats.append((node, taken, cpus * taken, memory * taken))
                if not (units := units - taken):
                    return seats
        return [*seats, (self._first_spare + group, units, 0, 0)]

    def _change(self, seats: _Seats, sign: int, now: float) -> None:
        free, scale, least = self._free, self._scale, self._open_above
        for node, units, cpus, memory in seats:
            group, before = self._group[node], free[node]
            line = self._open[group] if node < self._first_spare else []
            after = free[node] = before + sign * units
            if line and before > least:
                del line[bisect_left(line, before * scale + node)]
            if after > least:
                insort(line, after * scale + node)
            self._log.fromlist([now, group, before, after])
            if self._shared:
                had = self._beside[node]
                has = self._beside[node] = had[0] + sign * cpus, had[1] + sign * memory
                self._log.fromlist([*had, *has])
