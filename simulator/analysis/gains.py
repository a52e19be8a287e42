"""How one policy compares with another on the very same jobs.

Both runs meet the same busy and quiet weeks. Resampling those weeks for both at once cancels what
they share, so the interval is far narrower than either run's own.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.base.value import Value
from queuetune.simulator.analysis.intervals import BLOCKS
from queuetune.simulator.analysis.metric_names import Metric, Unit
from queuetune.simulator.analysis.metrics import per_job, summarise
from queuetune.simulator.model.run import Run

_RESAMPLES = 600
_CELLS_PER_BLOCK = 20
# So few blocks understate the spread. These percentiles make up for it as Student's t would.
_ENDS = (1.07, 98.93)
# Smaller figures count as these, so that a ratio to no wait at all is finite.
_FLOORS: dict[Unit, float] = {"seconds": 1.0, "percent": 0.1}


class PairedGain(Value):
    """A point's figure over today's. Below 1 is better, except where higher figures are."""

    ratio: float
    low: float
    high: float
    """With `low`, the ratio's paired 95% block-bootstrap interval."""
    today: float
    point: float


class JobValues(NamedTuple):
    """One value for each job, in arrival order, and how many jobs it stands for."""

    values: Floats
    weights: Floats

    @classmethod
    def whole(cls, values: Floats) -> "JobValues":
        return cls(values, np.ones(len(values)))


def paired_gains(today: Run, point: Run, metrics: Iterable[str]) -> dict[str, PairedGain]:
    """On the scored jobs, for each per-job metric that both runs have."""
    gains = {}
    for metric in map(Metric.parse, metrics):
        sides = [_job_values(run, metric) for run in (today, point)] if metric.measure else []
        if sides and all(side.weights.any() and np.isfinite(side.values).all() for side in sides):
            gains[metric.name] = paired_gain(metric, *sides)
    return gains


def paired_gain(metric: Metric, today: JobValues, point: JobValues) -> PairedGain:
    assert metric.measure
    measure, count = metric.measure, len(today.values)
    floor = _FLOORS.get(metric.quantity.unit, 1e-3)
    cells = min(count, BLOCKS * _CELLS_PER_BLOCK)
    cell_of_job = np.arange(count) * cells // count
    before, after = (
        summarise(side.values[side.weights > 0], side.weights[side.weights > 0], [measure])[measure]
        for side in (today, point)
    )
    befores, afters = (
        np.maximum(_resampled(side, measure, cell_of_job, _draws(cells)), floor)
        for side in (today, point)
    )
    ratio = max(after, floor) / max(before, floor)
    low, high = np.nanpercentile(afters / befores, _ENDS)
    return PairedGain(
        ratio=ratio, low=min(low, ratio), high=max(high, ratio), today=before, point=after
    )


def _job_values(run: Run, metric: Metric) -> JobValues:
    values = per_job(run, metric.base)[run.scored]
    if not metric.quantity.needs_predictions:
        return JobValues.whole(values)
    weights = run.prediction_weight[run.scored]
    return JobValues(np.where(weights > 0, values, 0), weights)


@cache
def _draws(cells: int) -> Floats:
    """For each resample, how often each cell is taken. Blocks wrap round the end."""
    length = max(cells // BLOCKS, 1)
    starts = np.random.default_rng(0).integers(cells, size=(_RESAMPLES, cells // length, 1))
    taken = ((starts + np.arange(length)) % cells).reshape(_RESAMPLES, -1)
    return np.array([np.bincount(row, minlength=cells) for row in taken], float)


def _resampled(side: JobValues, measure: str, cell_of_job: Ints, draws: Floats) -> Floats:
    if measure == "avg":
        total, weight = (
            draws @ np.bincount(cell_of_job, column)
            for column in (side.values * side.weights, side.weights)
        )
        means = np.full(len(draws), np.nan)
        np.divide(total, weight, out=means, where=weight > 0)
        return means
    level = {"min": 1e-12, "max": 1.0}.get(measure) or max(float(measure[1:]) / 100, 1e-12)
    order = np.argsort(side.values, kind="stable")
    values, weights, cells = side.values[order], side.weights[order], cell_of_job[order]
    cumulative = (np.cumsum(draw[cells] * weights) for draw in draws)
    return values[[np.searchsorted(sums, level * sums[-1]) for sums in cumulative]]
