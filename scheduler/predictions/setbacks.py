"""How much later a job ends for being preempted and requeued, going by the runs of its kind.

Whoever preempts it has not arrived yet, so no play of the present queue can tell.
"""

from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.scheduler.runs import Runs
from queuetune.simulator.estimates.forest import NEIGHBOURS
from queuetune.simulator.model.settings import Settings

_RECENT_RUNS = 500
# A job that has just found a gap is likelier to lose it than one that has kept it for hours.
_AGES = np.array([0, 300, 1200, 4800, 19_200, 76_800, 1e15])
_PRIOR_LOSSES_AT_EACH_AGE = 2.0
_PRIOR_GAPS = 2
_MOST_LOST_RUNS = 24
_INSTANT = 1e-6


def _levels() -> Floats:
    """For each try: how long the run lasts, and the gap after it. Each is spread evenly."""
    evenly = np.tile((np.arange(NEIGHBOURS) + 0.5) / NEIGHBOURS, (_MOST_LOST_RUNS, 2, 1))
    return np.random.default_rng(0).permuted(evenly, axis=2)


_LEVELS = _levels()


class Setbacks(NamedTuple):
    """Ages count from the end of the time in which a run is safe."""

    safe: float
    losses: float
    exposure: float
    """The seconds for which runs could have been lost."""
    wear: Floats
    """By each of `_AGES`: the seconds of average risk that a run has been through."""
    gaps: Floats
    """From a lost run to the next, ascending."""

    @classmethod
    def seen_in(cls, runs: Runs, later: Flags, safe: float, now: float) -> "Setbacks":
        """From what was known by `now` of some runs of one kind, in order of submission."""
        stop = int(np.searchsorted(runs["entry"]["submit"], now))
        recent = slice(max(stop - _RECENT_RUNS, 0), stop)
        runs, later = runs[recent], later[recent]
        submit, start, end = (runs["entry"][name] for name in ("submit", "start", "end"))
        age = np.maximum(np.minimum(end, now) - np.minimum(start, now) - safe, 0)
        losses = np.histogram(age[runs["lost"] & (end < now)], _AGES)[0]
        exposure = np.clip(age[:, None] - _AGES[:-1], 0, np.diff(_AGES)).sum(axis=0)
        usual = exposure * losses.sum() / max(exposure.sum(), _INSTANT)
        risk = (losses + _PRIOR_LOSSES_AT_EACH_AGE) / (usual + _PRIOR_LOSSES_AT_EACH_AGE)
        # A job that still waits counts as being half way.
        gaps = np.where(start < now, start - submit, 2 * (now - submit))[later]
        wear = np.r_[0, np.cumsum(risk * np.diff(_AGES))]
        return cls(safe, float(losses.sum()), float(exposure.sum()), wear, np.sort(gaps))

    def delays(self, runs: Floats, elapsed: Floats, settings: Settings) -> Floats:
        """For each outcome of each job's whole run: the seconds that preemption adds to it.

        Before there is evidence, a run is taken to be lost once in its own length, and the job to
        wait about as long again.
        """
        count, width = runs.shape
        usual = np.repeat(np.maximum(runs.mean(axis=1), _INSTANT), width)
        between = (self.exposure + usual) / (self.losses + 1)
        age = np.repeat(elapsed, width)
        needed, delays = runs.astype(float).ravel(), np.zeros(runs.size)
        going = np.arange(runs.size)
        for lasting, waiting in _LEVELS:
            column = going % width
            worn = np.interp(age - self.safe, _AGES, self.wear)
            worn -= between[going] * np.log(lasting[column])
            ran = np.maximum(self.safe + np.interp(worn, self.wear, _AGES), age)
            lost = ran < needed
            if not lost.any():
                break
            going, ran, needed, column = going[lost], ran[lost], needed[lost], column[lost]
            kept = ran // chunk * chunk if (chunk := settings.checkpoint_interval) else 0
            gap = self._gaps(waiting[column], usual[going])
            delays[going] += ran - kept + settings.restart_cost + gap
            needed, age = needed - kept + settings.restart_cost, np.zeros(len(going))
        return delays.reshape(count, width)

    def _gaps(self, levels: Floats, usual: Floats) -> Floats:
        place = levels * (len(self.gaps) + _PRIOR_GAPS)
        seen = np.r_[self.gaps, np.full(_PRIOR_GAPS, np.nan)][place.astype(np.int64)]
        beyond = np.clip((place - len(self.gaps)) / _PRIOR_GAPS, 0, None)
        return np.where(np.isnan(seen), -usual * np.log1p(-beyond), seen)
