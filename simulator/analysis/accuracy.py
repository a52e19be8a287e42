"""How good predictions were, in terms that one odd job cannot ruin."""

import numpy as np

from queuetune.base.arrays import Flags, Floats

FLOOR_SECONDS = 600.0
"""Shorter times count as this long: nobody plans around 5 s against 50 s."""
LEVEL = 0.9


def log_error(predicted: Floats, actual: Floats) -> float:
    """The floor is added to both, so that a fit is led on even where times are short."""
    return float(np.abs(np.log((predicted + FLOOR_SECONDS) / (actual + FLOOR_SECONDS))).mean())


def within_2x(actual: Floats, predicted: Floats) -> Flags:
    actual, predicted = np.maximum(actual, FLOOR_SECONDS), np.maximum(predicted, FLOOR_SECONDS)
    return (actual <= 2 * predicted) & (predicted <= 2 * actual)


def typical_error(actual: Floats, predicted: Floats) -> float:
    """Half of the predictions are off by no more than these seconds."""
    return float(np.median(np.abs(actual - predicted)))


def pinball(actual: Floats, p90: Floats) -> float:
    """Lower for a 90% time that is both safe and tight."""
    late = np.log(np.maximum(actual, FLOOR_SECONDS) / np.maximum(p90, FLOOR_SECONDS))
    return float(np.mean(np.maximum(LEVEL * late, (LEVEL - 1) * late)))
