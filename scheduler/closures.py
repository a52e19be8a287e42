"""When a site's reservations leave no room for a job, even on an otherwise empty cluster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.model.sites.placement import Placement
from queuetune.simulator.model.sites.site import Site

# Unix seconds are rounded to a part of a microsecond, and a job that just fits must still do so.
_SLACK = 1e-3


class Lengths(NamedTuple):
    """Seconds, of one job or many."""

    planned: Any
    """The scheduler starts the job only if so long a run fits."""
    run: Any
    """How long its whole run is likely to be."""
    done: Any
    requeued: Any
    """Whether it would be, if it were preempted."""


class Closures(NamedTuple):
    """Ascending and disjoint. The last one begins at infinity."""

    start: Floats
    until: Floats

    def next_start(self, time: Any) -> Any:
        """Of the first closure that has not ended by then."""
        return self.start[self._next(time)]

    def first_open(self, time: Any, length: Any) -> Any:
        """The first moment, from this one on, after which there is room for so long."""
        while True:
            index = self._next(time)
            if not np.any(reaches := self.start[index] < time + length - _SLACK):
                return time
            time = np.where(reaches, self.until[index], time)

    def keep_clear(self, now: Any, wait: Any, remaining: Any, job: Lengths) -> tuple[Any, Any]:
        """Seconds until a start and a finish, moved so that no run meets a closure.

        A job that is requeued may start before a closure, and have its last run after it.
        """
        first = np.maximum(job.planned - job.done, 0)
        moved = self.first_open(now + wait, first) - (now + wait)
        wait, remaining = wait + moved, remaining + moved
        again = job.requeued & (remaining > wait + first + LIMIT_GRACE)
        last = now + np.where(again, remaining - np.minimum(job.run, job.planned), wait)
        opens = self.first_open(last, np.where(again, job.planned, first))
        return wait, np.minimum(remaining + (opens - last), self.next_start(opens) - now)

    def _next(self, time: Any) -> Any:
        return np.searchsorted(self.until[:-1], time, "right")


class Reserved:
    """What the reservations take, in each stretch between two of their beginnings and ends."""

    def __init__(self, site: Site) -> None:
        groups = site.node_groups
        self._edges = np.unique([time for x in site.reservations for time in (x.start, x.until)])
        self._count = np.array([group.count for group in groups])
        self._gpus = self._count * [group.gpus for group in groups]
        self._open = np.ones((len(self._edges), len(groups)), bool)
        self._left = np.full(len(self._edges), float(self._gpus.sum()))
        taken: dict[str | None, list[int]] = {}
        for index, group in enumerate(groups):
            for name in group.reservations:
                taken.setdefault(name, []).append(index)
        for each in site.reservations:
            during = slice(*np.searchsorted(self._edges, [each.start, each.until]))
            if each.name in taken or each.gpus is None:
                self._open[during, taken.get(each.name, slice(None))] = False
            else:
                self._left[during] -= each.gpus

    def closures(self, ways: Sequence[Placement]) -> Closures:
        """For a job that can be placed in any of these ways."""
        fits = np.full(len(self._edges), not ways)
        for groups, nodes, (gpus, *_) in ways:
            own = list(groups)
            enough = self._open[:, own] @ self._count[own] >= max(nodes, 1)
            fits |= enough & (np.minimum(self._open[:, own] @ self._gpus[own], self._left) >= gpus)
        # Nothing is reserved after the last edge.
        changes = np.flatnonzero(np.diff(np.r_[True, fits[:-1], True]))
        start, until = np.r_[self._edges[changes], np.inf, np.inf].reshape(-1, 2).T
        return Closures(start, until)

    def most_taken(self, ways: Sequence[Placement], since: float, until: float) -> float:
        """The most GPUs that such a job could have used, and that are reserved at one time."""
        first, stop = np.searchsorted(self._edges, [since, until], "right")
        during, own = slice(max(first - 1, 0), stop), sorted({x for y in ways for x in y.groups})
        on_nodes = ~self._open[during][:, own] @ self._gpus[own]
        return float((on_nodes + self._gpus.sum() - self._left[during]).max(initial=0))
