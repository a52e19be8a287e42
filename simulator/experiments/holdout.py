"""Splitting a workload into a part to search on and a later part to check on."""

from dataclasses import dataclass, replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

MIN_PART_JOBS = 100


@dataclass(frozen=True)
class Split:
    search: Simulator
    """Scores the earlier jobs, and knows nothing of the later ones."""
    holdout: Simulator | None
    """Runs the whole workload, so that the backlog carries over, and scores the later jobs."""
    notices: list[str]

    @property
    def parts(self) -> list[Simulator]:
        return [self.search, self.holdout] if self.holdout else [self.search]

    @property
    def whole(self) -> Workload:
        """Every job that is simulated, background too, with no padding."""
        return (self.holdout or self.search).workload


def split(workload: Workload, settings: Settings, holdout: float) -> Split:
    """Hold out the latest `holdout` of the scored jobs, unless either part would be too short."""
    if not 0 <= holdout < 1:
        raise InputError(f"The held-out part must be from 0 to below 1, not {holdout:g}.")
    whole = Simulator(workload, settings)
    workload, settings, count = whole.workload, whole.settings, whole.scored_count
    cut = count - round(count * holdout)
    if holdout == 0:
        return Split(whole, None, whole.notices)
    if min(cut, count - cut) < MIN_PART_JOBS:
        notice = f"No held-out check: each part would need {MIN_PART_JOBS} jobs or more."
        return Split(whole, None, [*whole.notices, notice])
    row = int(np.flatnonzero(~workload.background)[cut])
    search = Simulator(padded(workload.take(slice(row)), len(workload) - row), settings, slice(row))
    notice = f"Searching on the first {cut:,} jobs, and checking on the last {count - cut:,}."
    return Split(search, Simulator(workload, settings, slice(row, None)), [*whole.notices, notice])


def padded(searched: Workload, count: int) -> Workload:
    """The searched jobs, and then their last `count` once more.

    Predictions go wrong because of later arrivals, so jobs that see none flatter prederr. Using
    the held-out jobs as those arrivals would let the search tune itself to them.
    """
    first = int(np.argmin(searched.background))
    repeated = searched.take(slice(-min(count, len(searched) - 1 - first), None))
    # The repeat follows the last job as its first job followed the one before it.
    shift = searched.submit_time[-1] - searched.submit_time[-len(repeated) - 1]
    return searched.followed_by(replace(repeated, submit_time=repeated.submit_time + shift))
