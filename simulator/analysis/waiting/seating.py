"""Which nodes the jobs of a schedule ran on.

No history says so. Each job is put where the site's rule would have put it when it started: on
the fullest nodes that fit, and then the first.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.simulator.analysis.waiting.schedule import Schedule
from queuetune.simulator.model.sites.site import NodeGroup

UNITS = 720_720_000
"""To a GPU. Whole numbers, so that nodes which are equally full on paper are so here."""
_Seats = list[tuple[int, int]]
"""Nodes, each with the units that a job holds there."""


class Layout(NamedTuple):
    """One way to place a job: so many nodes of these groups, and so many units on each."""

    groups: tuple[int, ...]
    nodes: int
    each: int


class Need(NamedTuple):
    gpus: float
    groups: tuple[int, ...]
    """All that it may use."""
    layouts: tuple[Layout, ...]


class Changes(NamedTuple):
    """Each time that a node's free units changed."""

    moment: Floats
    group: Ints
    before: Floats
    after: Floats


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
        self._open: list[list[int]] = [[] for _ in groups]
        """By group: `free * scale + node` of each node with anything free, in order."""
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
        moment, group, before, after = np.frombuffer(self._log).reshape(-1, 4).T
        return Changes(moment, group.astype(np.int64), before, after)

    def _seats_for(self, need: Need) -> _Seats:
        scale = self._scale
        for groups, count, each in need.layouts:
            if self._divisible:
                if sum(self._free[group] for group in groups) >= count * each:
                    return self._spread(count * each, groups, groups[0])
                continue
            found: list[int] = []
            for group in groups:
                first = bisect_left(line := self._open[group], each * scale)
                found += line[first : first + count]
            if len(found) >= count:
                return [(key % scale, each) for key in sorted(found)[:count]]
        # It did start, so the others were packed better than was thought. It fills their gaps.
        keys = sorted(key for group in need.groups for key in self._open[group])
        return self._spread(round(need.gpus * UNITS), (key % scale for key in keys), need.groups[0])

    def _spread(self, units: int, nodes: Iterable[int], group: int) -> _Seats:
        seats = []
        for node in nodes:
            if (taken := min(self._free[node], units)) > 0:
                seats.append((node, taken))
                if not (units := units - taken):
                    return seats
        return [*seats, (self._first_spare + group, units)]

    def _change(self, seats: _Seats, sign: int, now: float) -> None:
        free, scale = self._free, self._scale
        for node, units in seats:
            group, before = self._group[node], free[node]
            line = self._open[group]
            after = free[node] = before + sign * units
            if before > 0:
                del line[bisect_left(line, before * scale + node)]
            if after > 0:
                insort(line, after * scale + node)
            self._log.fromlist([now, group, before, after])
