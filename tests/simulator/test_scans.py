from typing import NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import entry
from queuetune.simulator.compiling.pointers import borrow
from queuetune.simulator.compiling.scans import SCAN_BLOCK, at_most, least


class Values(NamedTuple):
    items: np.ndarray


@entry
def scan(values, first, limit):
    return least(values.items, first), at_most(values.items, first, limit)


def test_a_block_is_scanned_as_a_plain_loop_would():
    rng = np.random.default_rng(0)
    for _ in range(300):
        items = rng.choice([*rng.integers(40, size=30), np.inf], 3 * SCAN_BLOCK)
        first, limit = int(rng.integers(2 * SCAN_BLOCK)), float(rng.integers(-1, 6))
        block = items[first : first + SCAN_BLOCK].tolist()
        within = [place for place, value in enumerate(block) if value <= limit]
        expected = min(block), (len(within), min(within, default=SCAN_BLOCK))
        assert scan(*borrow(Values(items)), first, limit) == expected
