"""What really ran when, according to a history."""

import math

import numpy as np

from queuetune.base.arrays import Floats, Ints, Texts
from queuetune.simulator.model.workload import Workload

FEWEST_JOBS = 20
"""With recorded starts, for a fit."""
PROMPT_SECONDS = 60.0
"""A scheduler starts a job within this long of whatever let it start."""
# Times are rounded, so a job may seem to start just before the one that made room for it ends.
_ROUNDING_SECONDS = 2.0


def fitted_part(jobs: Workload, gpus: int | None, until: float | None = None) -> tuple[Ints, float]:
    """The rows that a fit learns from, and its `until`: by default, what halves the scored jobs."""
    if until is None:
        scored = jobs.submit_time[~jobs.background | jobs.background.all()]
        until = float(scored[len(scored) // 2])
    until = min(until, math.floor(jobs.submit_time[-1]) + 1)
    usable = (jobs.gpus > 0) & (jobs.gpus <= (gpus or math.inf)) & np.isfinite(jobs.recorded_start)
    return np.flatnonzero(usable & (jobs.submit_time < until)), until


def single_names(names: Texts) -> list[str]:
    """Sorted. A job that lists several partitions or types says nothing about any one."""
    return sorted(name for name in set(names) if name and "," not in name)


class Record:
    """The recorded schedule of jobs that all have a start.

    Those before the row `first` only hold GPUs: the jobs that they waited behind are missing.
    """

    def __init__(self, jobs: Workload, first: int = 0) -> None:
        self.jobs, self.first = jobs, first
        self.start: Floats = np.maximum(jobs.recorded_start, jobs.submit_time)
        self.end: Floats = (
            self.start + jobs.duration - np.minimum(jobs.duration / 2, _ROUNDING_SECONDS)
        )
        self.wait: Floats = self.start - jobs.submit_time

    def since(self, row: int) -> "Record":
        """The jobs from `row` on, after the earlier ones that had not yet ended."""
        alive = np.flatnonzero(self.end[:row] > self.jobs.submit_time[row])
        later = np.arange(row, len(self.jobs))
        alive = alive[-len(later) :]
        return Record(self.jobs.take(np.concatenate([alive, later])), len(alive))

    def running(self, times: Floats, amount: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """The sum of `amount` over those of `rows` that run at each of `times`."""

        def passed(events: Floats) -> Floats:
            order = np.argsort(events)
            sums = np.concatenate([[0], np.cumsum(amount[rows][order])])
            return sums[np.searchsorted(events[order], times, "right")]

        return np.round(passed(self.start[rows]) - passed(self.end[rows]), 6)

    def latest_end(self, times: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """When the last of `rows` ended, by each of `times`."""
        ends = np.sort(self.end[rows])
        return np.concatenate([[-np.inf], ends])[np.searchsorted(ends, times, "right")]
