"""Amounts as the kernels count them, and lists as they hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from queuetune.simulator.kernels.capacity.nodes import UNITS_PER_CPU_OR_MIB, UNITS_PER_GPU
from queuetune.simulator.kernels.state import Array
from queuetune.simulator.model.names import MAX_GPUS, MAX_MEMORY
from queuetune.simulator.model.sites.placement import Amounts

UNLIMITED = 2**62


def as_units(gpus: float) -> int:
    """A quota beyond any cluster's size is cut, so that sums of them cannot overflow."""
    return round(min(gpus, MAX_GPUS) * UNITS_PER_GPU)


def in_units(resource: str, amount: float) -> int:
    if resource in ("cpus", "memory"):
        return round(amount * UNITS_PER_CPU_OR_MIB) if amount <= MAX_MEMORY else UNLIMITED
    return round(amount) if resource == "jobs" else as_units(amount)


def all_in_units(amounts: Amounts) -> tuple[int, int, int]:
    return as_units(amounts[0]), in_units("cpus", amounts[1]), in_units("memory", amounts[2])


def concatenated(lists: Sequence[Sequence[Any]], kind: np.dtype[Any]) -> tuple[Array, Array]:
    """Where each list begins, and then all their items."""
    first = np.cumsum([0, *map(len, lists)])
    return first, np.array([item for items in lists for item in items], kind)
