"""How good predictions were, in terms that one odd job cannot ruin."""

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints

FLOOR_SECONDS = 600.0
"""Shorter times count as this long: nobody plans around 5 s against 50 s."""
LEVEL = 0.9

_WAITS = {
    "under 10 minutes": 600,
    "10 minutes to 1 hour": 3600,
    "1 to 6 hours": 6 * 3600,
    "6 to 24 hours": 86_400,
    "over a day": np.inf,
}


def log_error(predicted: Floats, actual: Floats) -> float:
    """The floor is added to both, so that a fit is led on even where times are short."""
    return float(np.abs(np.log((predicted + FLOOR_SECONDS) / (actual + FLOOR_SECONDS))).mean())


def within_2x(actual: Floats, predicted: Floats) -> Flags:
    actual, predicted = np.maximum(actual, FLOOR_SECONDS), np.maximum(predicted, FLOOR_SECONDS)
    return (actual <= 2 * predicted) & (predicted <= 2 * actual)


def typical_error(actual: Floats, predicted: Floats) -> float:
    """Half of the predictions are off by no more than these seconds."""
    return float(np.median(np.abs(actual - predicted)))


def width(actual: Floats, p90: Floats) -> float:
    """How many times the real JCT a 90% time typically is."""
    return float(np.median(np.maximum(p90, FLOOR_SECONDS) / np.maximum(actual, FLOOR_SECONDS)))


def width_words(factor: float) -> str:
    return f"A 90% time was typically {factor:,.1f} times the real one."


def wait_classes(waits: Floats) -> tuple[Ints, list[str]]:
    """The place of each wait among the labels."""
    return np.searchsorted([*_WAITS.values()][:-1], waits, "right"), list(_WAITS)


def pinball(actual: Floats, p90: Floats) -> float:
    """Lower for a 90% time that is both safe and tight."""
    late = np.log(np.maximum(actual, FLOOR_SECONDS) / np.maximum(p90, FLOOR_SECONDS))
    return float(np.mean(np.maximum(LEVEL * late, (LEVEL - 1) * late)))
