"""The 90% time: a first guess, stretched by how earlier guesses turned out, within time limits.

The low and high guess are the 80th and 90th percentile of learned times, or both the one predicted.
"""

import math
from typing import Any

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.analysis.accuracy import FLOOR_SECONDS, LEVEL
from queuetune.simulator.model.names import MAX_QUEUES

COLD_STRETCH = 6.0
"""For a single predicted time, while there is too little evidence. Nine jobs in ten keep it if
estimates are right in the mean, and their logarithms are off by a standard deviation of 1."""
MOST_LEARNED_STRETCH = 1.25
"""Each fit follows a jam by itself, so the lateness of the guesses before it would count twice."""

WAIT_MARKS = np.array([0, 600, 3600, 6 * 3600, 86_400.0])
"""The predicted waits at which learned 90% times are calibrated."""

_LEAST_EVIDENCE = 10
# Jobs that wait together are delayed together, so they say less than their number suggests.
_MARGIN_FOR_PROJECTIONS = 0.25
_MARGIN_FOR_UNFINISHED = 0.15
# Most jobs in a quiet queue are on time to the second, and any jitter would make them all late.
_LEAST_MARGIN = 0.01
# Misses come in bursts, so the level starts to rise a little before one job in ten has missed.
_TOLERATED_MISSES = 0.08
_LEAST_JOBS_FOR_MISSES = 20
_SLOWEST_PACE = 4.0
_SHORT_WAIT = 60.0
_INSTANT = 1e-6


def group_of(queue: Any, wait: Any, jct: Any, preemptible: Any) -> Any:
    """By queue, and by whether a job mostly waits, when others' errors outweigh its own.

    Preemptible jobs are late for reasons of their own, which the others' record would hide.
    """
    return 2 * (queue + MAX_QUEUES * preemptible) + (wait > jct / 2)


def learned_group_of(wait: Any, jct: Any, preemptible: Any) -> Any:
    """The same from 0 to 3, for learned distributions, which serve all queues."""
    return 2 * preemptible + (wait > jct / 2)


def near_marks(wait: Floats) -> list[Ints]:
    """For each of WAIT_MARKS: the jobs whose predicted wait lies between the marks beside it."""
    edges = [-math.inf, *WAIT_MARKS, math.inf]
    pairs = zip(edges, edges[2:], strict=False)
    return [np.flatnonzero((low < wait) & (wait < high)) for low, high in pairs]


def stretch_at(stretches: Floats, group: Ints, wait: Floats) -> Floats:
    """`stretches` has, for each group, a figure for each of WAIT_MARKS or one for all.

    Between two marks it changes smoothly, so that no edge between classes of wait is special.
    """
    table = np.broadcast_to(stretches.T, (len(WAIT_MARKS), len(stretches)))
    marks, waits = (np.log(x + _SHORT_WAIT) for x in (WAIT_MARKS, wait))
    return np.asarray(np.choose(group, [np.interp(waits, marks, own) for own in table.T]))


def measured_stretch(
    guess: Floats, p90: Any, age: Floats, left: Floats, room: Any, floor: float = FLOOR_SECONDS
) -> float | None:
    """The factor that nine guesses in ten have needed. None on too little evidence.

    It goes by earlier jobs of one group, in seconds from the submission of each. `age` is by now or
    at its end, and `left` is what is now predicted to remain, or 0 if it has ended.

    Lateness is measured against `floor` seconds at least, and earliness against the `room` between
    a job's two guesses. Unfinished jobs count by how far along they are: ended ones alone would
    flatter the cluster, as the latest are missing, and in a long queue they tell only of weeks ago.
    """
    weights = np.divide(age, age + left, out=np.ones(len(age)), where=left > 0)
    total, jobs = float(weights.sum()), len(weights)
    if total < _LEAST_EVIDENCE:
        return None
    # The seconds that each second of predicted time has taken so far.
    pace = np.clip(age / np.maximum(guess - left, _INSTANT), 1, _SLOWEST_PACE)
    over = age + left * pace - guess
    lateness = 1 + over / np.where(over > 0, np.maximum(guess, floor), np.maximum(room, _INSTANT))
    misses = np.count_nonzero(age + left > p90)
    excess = max(misses / max(jobs, _LEAST_JOBS_FOR_MISSES) - _TOLERATED_MISSES, 0)
    # As in conformal prediction, the new job counts as one more, of unknown rank. The one latest
    # job never decides, since it may be a freak.
    level = min(LEVEL * (total + 1) / total + excess, 1 - 1.01 / total)
    stretch = max(np.quantile(lateness, level, weights=weights, method="inverted_cdf"), 0.0)
    margin = _MARGIN_FOR_PROJECTIONS * (1 - total / jobs)
    margin += _MARGIN_FOR_UNFINISHED * np.count_nonzero(left) / jobs
    return float(stretch * (1 + margin) + _LEAST_MARGIN)


def floor_for(remaining: Floats) -> Floats:
    """A job that was promised a second and took a minute says little of one promised a day."""
    steps = np.floor(np.log2(np.maximum(remaining, _INSTANT)) / 2)
    return np.asarray(np.minimum(4.0**steps, FLOOR_SECONDS))


def ninety_percent(
    waits: Any, lefts: Any, stretch: Any, longest: Any, elapsed: Any = 0, latest: Any = math.inf
) -> tuple[Any, Any]:
    """Seconds until the 90% start and finish, from the (low, high) guesses of one job or many.

    A `stretch` under 1 lies between them. A job starts by `latest`, and runs for at most `longest`.
    """
    spare, stretch = np.maximum(1 - stretch, 0), np.maximum(stretch, 1)
    wait, remaining = (high - spare * (high - low) for low, high in (waits, lefts))
    # An error in the job's own estimate does not shrink as it runs.
    finish = remaining + (stretch - 1) * (remaining + elapsed)
    # Lateness that the job's own run cannot make up must come from its wait, if it has one.
    start = np.minimum(np.maximum(wait * stretch, finish - longest), latest) * (wait > 0)
    return start, np.minimum(finish, start + longest)
