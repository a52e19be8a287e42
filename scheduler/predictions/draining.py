"""How long the jobs ahead take, in a queue that is too long to play to its end."""

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.room import members_of


def draining(present: Present, runs: Floats) -> Floats:
    """Seconds until each row's turn, on a full cluster or under its tightest cap.

    `runs` has a row for each draw, with 0 for the jobs that are in nobody's way.
    """
    rows = present.rows
    turns = _before(runs * rows["gpus"] / present.spec.gpus)
    if not present.spec.site:
        return turns
    seats, counter = present.tightest_caps
    parts = runs / seats
    for own in members_of(counter, np.unique(counter[parts.any(axis=0)])):
        turns[:, own] = np.maximum(turns[:, own], _before(parts[:, own]))
    return turns


def _before(amounts: Floats) -> Floats:
    return np.asarray(np.cumsum(amounts, axis=1) - amounts)
