"""Caps on what groups of jobs may hold at once. Each counter counts one resource."""

from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import inline
from queuetune.simulator.kernels.state import Array, World, record

CAP = record(counter=np.int64, amount=np.int64, most=np.int64)


class Caps(NamedTuple):
    first: Array
    """By profile: where its rows begin, and those of the profile before end."""
    rows: Array
    first_unchecked: Array
    """By layout, the same for what is counted but was not asked for: GPUs of the type it got."""
    unchecked: Array


@inline
def within_caps(w: World, profile: int) -> bool:
    caps = w.capacity.caps
    for place in range(caps.first[profile], caps.first[profile + 1]):
        cap = caps.rows[place]
        if w.occupancy.counters[cap.counter] + cap.amount > cap.most:
            return False
    return True


@inline
def count(w: World, profile: int, layout: int, sign: int) -> None:
    caps, counters = w.capacity.caps, w.occupancy.counters
    for place in range(caps.first[profile], caps.first[profile + 1]):
        counters[caps.rows[place].counter] += sign * caps.rows[place].amount
    for place in range(caps.first_unchecked[layout], caps.first_unchecked[layout + 1]):
        counters[caps.unchecked[place].counter] += sign * caps.unchecked[place].amount
    w.records.tally.effort += 2
