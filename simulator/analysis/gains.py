"""How one policy compares with another on the very same jobs.

Both runs meet the same busy and quiet weeks. Resampling those weeks for both at once cancels what
they share, so the interval is far narrower than either run's own. Each side is a list of runs, one
for each replica of the history, and the interval also covers how those differ.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.value import Value
from queuetune.simulator.analysis.intervals import BLOCKS
from queuetune.simulator.analysis.metric_names import SHORT_LIMIT, Metric, Unit
from queuetune.simulator.analysis.metrics import JobValues, job_values, share_below
from queuetune.simulator.model.run import Run

_RESAMPLES = 600
_CELLS_PER_BLOCK = 20
# A resampled percentile is one of about three times this many values, which crowd at the ends.
_LEVELS = 400
# So few blocks understate the spread. These percentiles make up for it as Student's t would.
_ENDS = (1.07, 98.93)
# Smaller figures count as these, so that a ratio to no wait at all is finite.
_FLOORS: dict[Unit, float] = {"seconds": 1.0, "percent": 0.1}
# A median wait is often next to nothing, and its ratio to another then says nothing.
_PERCENTILE_FLOOR_SECONDS = 60.0


class PairedGain(Value):
    """A point's figure over today's. Below 1 is better, except where higher figures are."""

    ratio: float
    low: float
    high: float
    """With `low`, the ratio's paired 95% interval, over stretches of the history and replicas."""
    today: float
    """Like `point`, a mean over the replicas."""
    point: float


def paired_gains(
    today: Sequence[Run], point: Sequence[Run], metrics: Iterable[str], short: float = SHORT_LIMIT
) -> dict[str, PairedGain]:
    """On the scored jobs, for each per-job metric that all of the runs have."""
    gains = {}
    for metric in (each for each in map(Metric.parse, metrics) if each.measure):
        before, after = (
            [job_values(run, metric.base, short) for run in runs] for runs in (today, point)
        )
        if all(each.weights.any() and np.isfinite(each.values).all() for each in before + after):
            gains[metric.name] = paired_gain(metric, before, after)
    return gains


def floor_of(metric: Metric) -> float:
    if metric.measure != "avg" and metric.quantity.unit == "seconds":
        return _PERCENTILE_FLOOR_SECONDS
    return _FLOORS.get(metric.quantity.unit, 1e-3)


def paired_gain(
    metric: Metric, today: Sequence[JobValues], point: Sequence[JobValues]
) -> PairedGain:
    assert metric.measure
    measure, floor = metric.measure, floor_of(metric)
    before, after = (np.array([each.figure(measure) for each in side]) for side in (today, point))
    ratio = max(after.mean(), floor) / max(before.mean(), floor)
    befores, afters = (np.maximum(_resampled(side, measure), floor) for side in (today, point))
    whole, *resamples = np.log(afters / befores)
    low, high = np.nanpercentile(resamples, _ENDS)
    luck = float(replica_margin(np.maximum(before, floor), np.maximum(after, floor)))
    return PairedGain(
        ratio=ratio,
        low=ratio / math.exp(math.hypot(max(whole - low, 0), luck)),
        high=ratio * math.exp(math.hypot(max(high - whole, 0), luck)),
        today=before.mean(),
        point=after.mean(),
    )


def replica_margin(before: Floats, after: Floats, doubt: float = 0.025) -> Floats:
    """How far luck may have moved the logarithm of a ratio of means, but for a chance of `doubt`.

    Each row is a replica.
    """
    from scipy.special import stdtrit

    count = len(before)
    if count == 1:
        return np.zeros(before.shape[1:])
    differences = after / after.mean(axis=0) - before / before.mean(axis=0)
    error = differences.std(axis=0, ddof=1) / math.sqrt(count)
    return np.asarray(stdtrit(count - 1, 1 - doubt) * error)


@cache
def _draws(cells: int) -> Floats:
    """How often each cell is taken: once, and then in each resample. Blocks wrap round the end."""
    length = max(cells // BLOCKS, 1)
    starts = np.random.default_rng(0).integers(cells, size=(_RESAMPLES, cells // length, 1))
    taken = ((starts + np.arange(length)) % cells).reshape(_RESAMPLES, -1)
    return np.array([np.ones(cells), *(np.bincount(row, minlength=cells) for row in taken)])


def _resampled(side: Sequence[JobValues], measure: str) -> Floats:
    """The figure of all replicas' jobs together, for each row of `_draws`."""
    count = len(side[0].values)
    cell_count = min(count, BLOCKS * _CELLS_PER_BLOCK)
    values, weights = (np.concatenate(columns) for columns in zip(*side, strict=True))
    cells, draws = np.tile(np.arange(count) * cell_count // count, len(side)), _draws(cell_count)
    if measure == "avg":
        total, weight = (draws @ np.bincount(cells, each) for each in (values * weights, weights))
        return np.asarray(np.divide(total, weight, np.full(len(draws), np.nan), where=weight > 0))
    ordered = np.sort(values[weights > 0])
    ranks = np.geomspace(1, len(ordered), _LEVELS).astype(int)
    evenly = np.linspace(0, len(ordered) - 1, _LEVELS).astype(int)
    levels = np.unique(ordered[np.concatenate([ranks - 1, evenly, -ranks, [-1]])])
    table = np.zeros((cell_count, len(levels)))
    np.add.at(table, (cells, np.searchsorted(levels[:-1], values)), weights)
    below = draws @ table.cumsum(axis=1)
    share = np.clip(share_below(measure), 1e-12, 1 - 1e-12)
    return np.asarray(levels[(below >= share * below[:, -1:]).argmax(axis=1)])
