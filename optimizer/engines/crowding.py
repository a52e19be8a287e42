"""How lonely each point of a front is, for NSGA-II's survival.

pymoo's own pruning crowding reads outside its arrays when points tie at an objective's extreme.
"""

import numpy as np

from queuetune.base.arrays import Floats


def pruned_crowding(costs: Floats, n_remove: int = 0) -> Floats:
    """Crowding distances whose `n_remove` lowest are the points that a front misses least.

    Points go one at a time, so that two close neighbours do not both go (Kukkonen and Deb, 2006).
    """
    span = np.ptp(costs, axis=0)
    scaled = costs[:, span > 0] / span[span > 0]
    distances, left = np.zeros(len(costs)), np.arange(len(costs))
    for _ in range(min(max(n_remove, 1), len(costs))):
        distances[left] = _gaps(scaled[left])
        left = np.delete(left, np.argmin(distances[left]))
    return distances


def _gaps(points: Floats) -> Floats:
    """The room between each point's neighbours, summed over objectives. The ends have no limit."""
    order = np.argsort(points, axis=0, kind="stable")
    ordered = np.take_along_axis(points, order, axis=0)
    room, by_point = np.full(points.shape, np.inf), np.empty(points.shape)
    room[1:-1] = ordered[2:] - ordered[:-2]
    np.put_along_axis(by_point, order, room, axis=0)
    return np.asarray(by_point.sum(axis=1))
