"""The four predicted times, of one job and of many."""

from typing import Any, NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.views import Basis


class Times(NamedTuple):
    """Seconds from the moment of the foresight."""

    wait: float
    remaining: float
    p90_wait: float
    p90_remaining: float
    basis: Basis = "learned"

    def counted_from(self, now: float, *, waits: bool = True) -> dict[str, Any]:
        """As the fields of a view. A job that runs has no start before it."""
        return {
            "predicted_start": now + self.wait if waits else None,
            "p90_start": now + self.p90_wait if waits else None,
            "predicted_finish": now + self.remaining,
            "p90_finish": now + self.p90_remaining,
            "p90_basis": self.basis,
        }


class Schedule(NamedTuple):
    """The `Times` of many jobs, as columns."""

    ids: Ints
    wait: Floats
    remaining: Floats
    p90_wait: Floats
    p90_remaining: Floats
    learned: Flags
    """Whether the basis is `learned`, and not `default`."""


def put_off(times: Floats, start: Floats, p90_start: Floats) -> Floats:
    """`times` has a row for each of the four. A finish moves by as much as its start must."""
    wait, remaining, p90_wait, p90_remaining = times
    start = np.maximum(wait, start)
    p90_start = np.maximum(np.maximum(p90_wait, p90_start), start)
    finish = remaining + (start - wait)
    p90_finish = np.maximum(p90_remaining + (p90_start - p90_wait), finish)
    return np.array([start, finish, p90_start, p90_finish])
