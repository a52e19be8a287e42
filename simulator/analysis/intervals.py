"""Confidence intervals that allow for neighbouring jobs sharing their luck."""

from collections.abc import Iterable

import numpy as np

from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import scored_values, summarise
from queuetune.simulator.model.run import Run

HEADLINE_METRICS = ("avg_jct", "avg_wait", "avg_prederr", "avg_schederr", "avg_fairness")
_RESAMPLES = 400
# A backlog ties jobs together for long stretches, so blocks must be long, and hence few.
BLOCKS = 12


def block_intervals(run: Run, extra: Iterable[str] = ()) -> dict[str, tuple[float, float]]:
    """95% circular block-bootstrap intervals for the headline averages and the `extra` metrics."""
    intervals = {}
    for metric in dict.fromkeys(map(Metric.parse, (*HEADLINE_METRICS, *extra))):
        if metric.measure is None:
            continue
        values, weights = scored_values(run, metric.base)
        if len(values) < 2 * BLOCKS or not np.isfinite(values).all():
            continue
        length = len(values) // BLOCKS
        starts = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, BLOCKS))
        if metric.measure == "avg":
            sums = [np.cumsum(np.r_[0, x, x[:length]]) for x in (values * weights, weights)]
            total, weight = ((x[starts + length] - x[starts]).sum(axis=1) for x in sums)
            estimates = total / weight
        else:
            picks = ((row[:, None] + np.arange(length)).ravel() % len(values) for row in starts)
            estimates = np.array(
                [
                    summarise(values[rows], weights[rows], [metric.measure])[metric.measure]
                    for rows in picks
                ]
            )
        low, high = np.percentile(estimates, [2.5, 97.5])
        intervals[metric.name] = (float(low), float(high))
    return intervals
