"""How soon there can be room for waiting jobs, by the count of GPUs alone."""

import heapq
from collections.abc import Iterator

import numpy as np

from queuetune.base.arrays import Floats, Ints

_SLACK = 1e-9


class Room:
    """Of a cluster whose running jobs hold so many GPUs, for so many seconds more."""

    def __init__(self, gpus: float, held: Floats, left: Floats) -> None:
        order = np.argsort(left)
        self._moments = np.concatenate([[0], left[order]])
        self._free = max(gpus - held.sum(), 0) + np.concatenate([[0], np.cumsum(held[order])])

    def opens(self, gpus: Floats) -> Floats:
        """Seconds until so many are free, if no other job takes them."""
        enough = np.searchsorted(self._free, gpus - _SLACK)
        return self._moments[np.minimum(enough, len(self._free) - 1)]

    def line_up(self, gpus: float, runs: Floats) -> Floats:
        """The starts of equally wide jobs that take their turns, if no other job waits."""
        seats = min(seats_for(self._free[-1], gpus), len(runs))
        return in_turn(
            self.opens(np.linspace(gpus, gpus * seats, seats)), np.zeros(len(runs)), runs
        )


def seats_for(total: float, gpus: float) -> int:
    """How many such jobs can run at once."""
    return max(int(total / gpus + _SLACK), 1)


def in_turn(seats: Floats, earliest: Floats, runs: Floats) -> Floats:
    """Each job takes the seat that is free first. `seats` and `earliest` ascend."""
    free, starts = seats.tolist(), []
    for moment, run in zip(earliest.tolist(), runs.tolist(), strict=True):
        starts.append(start := max(moment, free[0]))
        heapq.heapreplace(free, start + run)
    return np.array(starts)


def members_of(group: Ints, chosen: Ints) -> Iterator[Ints]:
    """The places, ascending, of each of the chosen groups."""
    order = np.argsort(group, kind="stable")
    edges = np.searchsorted(group[order], np.column_stack([chosen, chosen + 1]))
    return (order[first:stop] for first, stop in edges.tolist())
