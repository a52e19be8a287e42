"""Dominance and hypervolume."""

from collections.abc import Mapping, Sequence
from functools import cache

import moocore
import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import Metric, Unit

# A sampled figure must win by this many standard errors to push an exact one off the front.
CAUTION = 1.0
REFERENCE_MARGIN = 0.1
# Differences far below these amounts do not matter to an operator.
_NEGLIGIBLE: dict[Unit, float] = {
    "seconds": 1e-3,
    "percent": 1.0,
    "fraction": 0.05,
    "ratio": 0.05,
    "count": 1.0,
    "gpu_seconds": 1.0,
}

_metric = cache(Metric.parse)


def nondominated(points: Floats, keep_equal: bool = False) -> Flags:
    """Which points no other beats. Of equal ones, only the first counts unless asked."""
    return np.asarray(moocore.is_nondominated(points, keep_weakly=keep_equal), np.bool_)


def costs(evaluation: Evaluation, objectives: Sequence[str]) -> Floats:
    """An evaluation's place in objective space, with sampled figures taken cautiously."""
    errors = evaluation.standard_errors
    figures = {
        name: evaluation.metrics[name] + CAUTION * errors.get(name, 0.0)
        for name in objectives
        if name in evaluation.metrics
    }
    return scaled(figures, objectives)


def scaled(figures: Mapping[str, float], objectives: Sequence[str]) -> Floats:
    """Figures on a logarithmic scale where lower is better; infinite where one is missing.

    Policies differ by factors, so on a linear scale the slowest would take up all the room.
    """
    point = np.full(len(objectives), np.inf)
    for axis, name in enumerate(objectives):
        if name in figures:
            quantity = _metric(name).quantity
            point[axis] = quantity.sign * np.log(max(figures[name], 0) + _NEGLIGIBLE[quantity.unit])
    return point


def hypervolume(points: Floats, reference: Floats) -> float:
    """The volume that the points dominate, up to the reference point."""
    return float(moocore.hypervolume(points, ref=reference))


def added_hypervolume(point: Floats, rivals: Floats) -> float:
    """What only this point dominates, up to just past the worst costs."""
    reference = np.maximum(rivals.max(axis=0), point) + REFERENCE_MARGIN
    return float(np.prod(reference - point)) - hypervolume(np.maximum(rivals, point), reference)


def lead(point: Floats, rivals: Floats) -> float:
    """How much worse on every objective a point could get before a rival dominates it.

    It is negative for a point that is dominated already.
    """
    return float((rivals - point).max(axis=1).min())


def representatives(points: Floats, count: int, chosen: Sequence[int] = ()) -> Ints:
    """Rows of a front, most needed first, until there are `count` with those `chosen` already.

    The best on each objective come first. Each further row is the one that has the largest lead
    over the rows so far, so that any prefix covers the front evenly.
    """
    points = points / np.maximum(np.ptp(points, axis=0), 1e-9) if len(points) else points
    leads = np.full(len(points), np.inf)
    order = list(chosen)
    extremes = [int(row) for row in points.argmin(axis=0)] if len(points) else []
    order += [row for row in dict.fromkeys(extremes) if row not in order]
    taken = 0
    while taken < min(max(count, len(chosen)), len(points)):
        if taken == len(order):
            order.append(int(leads.argmax()))
        leads = np.minimum(leads, (points[order[taken]] - points).max(axis=1))
        leads[order[taken]] = -np.inf
        taken += 1
    return np.array(order[len(chosen) : taken], dtype=np.int64)
