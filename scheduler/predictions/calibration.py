"""The 90% time of a single prediction: how much later jobs like this one turn out to finish."""

import math

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import MIN_RUN_SECONDS
from queuetune.scheduler.ledger import Ledger
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.views import Basis
from queuetune.simulator.analysis.accuracy import (
    DEFAULT_STRETCH,
    FLOOR_SECONDS,
    LEAST_EVIDENCE,
    LEVEL,
)

_EVIDENCE_TO_REPLACE_STUDY = 30
_MOST_STRETCH_ON_LITTLE_EVIDENCE = 10.0
_SLOWEST_PACE = 4.0
# Jobs that wait together are delayed together, so they say less than their number suggests.
_MARGIN_FOR_PROJECTIONS = 0.25
_MARGIN_FOR_UNFINISHED = 0.15
# Most jobs in a quiet queue are on time to the second, and any jitter would make them all late.
_LEAST_MARGIN = 0.01
# Misses come in bursts, so the level starts to rise a little before one job in ten has missed.
_TOLERATED_MISSES = 0.08
_LEAST_JOBS_FOR_MISSES = 20


def groups(queue: Ints, wait: Floats, jct: Floats) -> Ints:
    """By queue, and by whether a job mostly waits, when others' errors outweigh its own."""
    return 2 * queue + (wait > jct / 2)


def simulated_lateness(group: Ints, lateness: Floats) -> dict[int, float]:
    """The 90th percentile in each group that has enough jobs."""
    found, counts = np.unique(group, return_counts=True)
    return {
        int(one): float(np.quantile(lateness[group == one], LEVEL))
        for one in found[counts >= LEAST_EVIDENCE]
    }


class Calibration:
    """Uses only what is known at the time of the outlook."""

    def __init__(self, spec: ClusterSpec, ledger: Ledger, outlook: Outlook) -> None:
        self._spec, self._ledger, self._outlook = spec, ledger, outlook
        self.groups = groups(outlook.rows["queue"], outlook.wait, outlook.remaining)
        self._stretches: dict[tuple[int, float], tuple[float, Basis]] = {}

    def stretch(self, place: int) -> tuple[float, Basis]:
        """The 90% JCT over the predicted one, for one of the outlook's rows."""
        # A job that was promised a second and took a minute says little of one promised a day.
        # So lateness is measured against a floor that rises with this job's own prediction.
        remaining = max(self._outlook.remaining[place], MIN_RUN_SECONDS)
        floor = min(4.0 ** math.floor(math.log(remaining, 4)), FLOOR_SECONDS)
        key = int(self.groups[place]), floor
        if key not in self._stretches:
            self._stretches[key] = self._stretch(*key)
        return self._stretches[key]

    def _stretch(self, group: int, floor: float) -> tuple[float, Basis]:
        ended = self._ledger.promises(self._spec.epoch, group)
        projected, certainty, heading_for_misses = self._project(group)
        promised, actual = np.hstack([ended[::2], projected])
        lateness = 1 + (actual - promised) / np.maximum(promised, floor)
        weights = np.concatenate([np.ones(ended.shape[1]), certainty])
        evidence, jobs = float(weights.sum()), len(weights)
        expectation = self._spec.expectation
        if expectation and group in expectation.lateness and evidence < _EVIDENCE_TO_REPLACE_STUDY:
            return max(expectation.lateness[group], 1.0) + _LEAST_MARGIN, "study"
        # The one latest job never decides, since it may be a freak.
        if evidence < LEAST_EVIDENCE:
            second = np.sort([*lateness, DEFAULT_STRETCH, DEFAULT_STRETCH])[-2]
            return min(float(second), _MOST_STRETCH_ON_LITTLE_EVIDENCE), "default"
        misses = np.count_nonzero(ended[2] > ended[1]) + heading_for_misses
        excess = max(misses / max(jobs, _LEAST_JOBS_FOR_MISSES) - _TOLERATED_MISSES, 0)
        # As in conformal prediction, the new job counts as one more, of unknown rank.
        level = min(LEVEL * (evidence + 1) / evidence + excess, 1 - 1.01 / evidence)
        stretch = max(np.quantile(lateness, level, weights=weights, method="inverted_cdf"), 1.0)
        margin = _MARGIN_FOR_PROJECTIONS * (1 - evidence / jobs)
        margin += _MARGIN_FOR_UNFINISHED * len(certainty) / jobs
        return float(stretch * (1 + margin) + _LEAST_MARGIN), "cluster"

    def _project(self, group: int) -> tuple[Floats, Floats, int]:
        """For unfinished jobs: the promised JCTs and those they are heading for, the part of the
        way that they are, and how many will miss their 90% time.

        Finished jobs alone would flatter the cluster, since the latest ones are not among them,
        and in a long queue they tell only of weeks ago.
        """
        rows, now = self._outlook.rows, self._outlook.now
        members = (rows["group"] == group) & (rows["submitted"] < now)
        submitted, remaining = rows["submitted"][members], self._outlook.remaining[members]
        age, promised = now - submitted, rows["promised"][members] - submitted
        # The seconds that each second of predicted time has taken so far.
        pace = np.clip(age / np.maximum(promised - remaining, MIN_RUN_SECONDS), 1, _SLOWEST_PACE)
        misses = int(np.count_nonzero(now + remaining > rows["promised_p90"][members]))
        return np.array([promised, age + remaining * pace]), age / (age + remaining), misses
