"""How good predictions were, in terms that one odd job cannot ruin."""

import numpy as np

from queuetune.base.arrays import Flags, Floats

FLOOR_SECONDS = 600.0
"""Shorter times count as this long: nobody plans around 5 s against 50 s."""
LEVEL = 0.9
LEAST_EVIDENCE = 10
DEFAULT_STRETCH = 2.0

_EVIDENCE = 500
_RECALIBRATIONS = 8


def log_ratio(actual: Floats, predicted: Floats) -> Floats:
    return np.log(np.maximum(actual, FLOOR_SECONDS) / np.maximum(predicted, FLOOR_SECONDS))


def within_2x(actual: Floats, predicted: Floats) -> Flags:
    actual, predicted = np.maximum(actual, FLOOR_SECONDS), np.maximum(predicted, FLOOR_SECONDS)
    return (actual <= 2 * predicted) & (predicted <= 2 * actual)


def typical_error(actual: Floats, predicted: Floats) -> float:
    """Half of the predictions are off by no more than these seconds."""
    return float(np.median(np.abs(actual - predicted)))


def pinball(actual: Floats, p90: Floats) -> float:
    """Lower for a 90% time that is both safe and tight."""
    late = log_ratio(actual, p90)
    return float(np.mean(np.maximum(LEVEL * late, (LEVEL - 1) * late)))


def stretched_p90(submit: Floats, jct: Floats, predicted: Floats) -> Floats:
    """A 90% JCT from a single prediction, by how late the jobs that had finished were."""
    scale = np.maximum(predicted, FLOOR_SECONDS)
    lateness, finish = (jct - predicted) / scale, submit + jct
    margin = np.full(len(jct), DEFAULT_STRETCH - 1)
    step = max(len(jct) // _RECALIBRATIONS, LEAST_EVIDENCE)
    for first in range(step, len(jct), step):
        known = lateness[:first][finish[:first] < submit[first]][-_EVIDENCE:]
        if len(known) >= LEAST_EVIDENCE:
            rank = int(LEVEL * len(known))
            margin[first:] = max(np.partition(known, rank)[rank], 0)
    return np.asarray(predicted + (margin + 1e-6) * scale)
