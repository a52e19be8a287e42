"""The 90% time: how much later than predicted jobs like this one turn out to finish."""

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import MIN_RUN_SECONDS
from queuetune.scheduler.ledger import Ledger
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.views import Basis

_LEVEL = 0.9
_MIN_EVIDENCE = 10
_EVIDENCE_TO_REPLACE_STUDY = 30
_DEFAULT_STRETCH = 2.0
_SLOWEST_PACE = 4.0
# Jobs that wait together are delayed together, so projections say less than their number suggests.
_MARGIN_FOR_PROJECTIONS = 0.25
# Most jobs in a quiet queue are on time to the second, and any jitter would make them all late.
_LEAST_MARGIN = 0.01


def groups(queue: Ints, wait: Floats, jct: Floats) -> Ints:
    """By queue, and by whether a job mostly waits, when others' errors outweigh its own."""
    return 2 * queue + (wait > jct / 2)


def simulated_lateness(group: Ints, lateness: Floats) -> dict[int, float]:
    """The 90th percentile in each group that has enough jobs."""
    found, counts = np.unique(group, return_counts=True)
    return {
        int(one): float(np.quantile(lateness[group == one], _LEVEL))
        for one in found[counts >= _MIN_EVIDENCE]
    }


class Calibration:
    """Uses only what is known at the time of the outlook."""

    def __init__(self, spec: ClusterSpec, ledger: Ledger, outlook: Outlook) -> None:
        self._spec, self._ledger, self._outlook = spec, ledger, outlook
        self.groups = groups(outlook.rows["queue"], outlook.wait, outlook.remaining)
        self._stretches: dict[int, tuple[float, Basis]] = {}

    def p90(self, place: int) -> tuple[float, Basis]:
        """Seconds from now until the 90% time of one of the outlook's rows."""
        group, row = int(self.groups[place]), self._outlook.rows[place]
        if group not in self._stretches:
            self._stretches[group] = self._stretch(group)
        stretch, basis = self._stretches[group]
        remaining = self._outlook.remaining[place]
        # An error in the job's own estimate does not shrink as it runs.
        uncertain = remaining + row["done"] / row["full_rate"]
        return float(remaining + (stretch - 1) * uncertain), basis

    def _stretch(self, group: int) -> tuple[float, Basis]:
        finished = self._ledger.lateness(self._spec.epoch, group)
        projected, certainty = self._project(group)
        lateness = np.concatenate([finished, projected])
        weights = np.concatenate([np.ones(len(finished)), certainty])
        evidence = float(weights.sum())
        expectation = self._spec.expectation
        if expectation and group in expectation.lateness and evidence < _EVIDENCE_TO_REPLACE_STUDY:
            return max(expectation.lateness[group], 1.0) + _LEAST_MARGIN, "study"
        if evidence < _MIN_EVIDENCE:
            return float(lateness.max(initial=_DEFAULT_STRETCH)), "default"
        # As in conformal prediction, the new job counts as one more, of unknown rank.
        level = min(_LEVEL * (evidence + 1) / evidence, 1.0)
        stretch = max(np.quantile(lateness, level, weights=weights, method="inverted_cdf"), 1.0)
        margin = _MARGIN_FOR_PROJECTIONS * (1 - evidence / len(weights))
        return float(stretch * (1 + margin) + _LEAST_MARGIN), "cluster"

    def _project(self, group: int) -> tuple[Floats, Floats]:
        """The lateness that unfinished jobs are heading for, and the part of the way they are.

        Finished jobs alone would flatter the cluster, since the latest ones are not among them,
        and in a long queue they tell only of weeks ago.
        """
        rows, now = self._outlook.rows, self._outlook.now
        members = (rows["group"] == group) & (rows["submitted"] < now)
        submitted, remaining = rows["submitted"][members], self._outlook.remaining[members]
        age, promised = now - submitted, rows["promised"][members] - submitted
        promised = np.maximum(promised, MIN_RUN_SECONDS)
        # The seconds that each second of predicted time has taken so far.
        pace = np.clip(age / np.maximum(promised - remaining, MIN_RUN_SECONDS), 1, _SLOWEST_PACE)
        return (age + remaining * pace) / promised, age / (age + remaining)
