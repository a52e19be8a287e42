"""How well a site reproduces the recorded waits, stretch by stretch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.cores import on_all_cores
from queuetune.optimizer.site_fit.record import Record
from queuetune.simulator.analysis.accuracy import log_error
from queuetune.simulator.experiments.replicas import replica_of
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.simulator import Simulator

_STRETCHES = 12
_REPLICA_SEEDS = (0, 1)
# Most jobs hardly wait, so by log_error alone a site in which too few wait would win.
_MEAN_WEIGHT = 0.25
_MEAN_SLACK_SECONDS = 600
# Waits this far beyond a site's have causes that it lacks. Chasing them would only jam it.
_LEAST_RATIO = 1 / 3
_MOST_TIMES_THE_RECORD = 3
# Beside its run, a site costs about this much effort for each job.
_EFFORT_A_JOB = 300
_DEAREST_PART = 0.1


class Evidence(NamedTuple):
    """What one site must show to replace another."""

    gain: float
    """The part of the loss that it saves."""
    doubt: float
    """The standard errors taken off that first. A gain in one stretch alone is just one."""
    job_by_job: bool = False
    """Whether only `log_error` counts. Any way to make all jobs wait longer mends a low mean."""


@dataclass(frozen=True, eq=False)
class Score:
    errors: Floats
    """The `log_error` of each stretch. Infinite for a site that is too slow to simulate."""
    losses: Floats
    """The same, with a penalty for a wrong mean wait."""
    diverges: bool
    """Whether a queue builds up that the record never had."""

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def margin_over(self, other: "Score", evidence: Evidence) -> float:
        """Positive if this is the better by that evidence, and larger the clearer it is."""
        if not (math.isfinite(self.loss) and 0 < other.loss < math.inf):
            return 1.0 if self.loss < other.loss else -1.0
        gains = other.errors - self.errors if evidence.job_by_job else other.losses - self.losses
        error = gains.std(ddof=1) / math.sqrt(len(gains))
        return float(gains.mean() - evidence.doubt * error) / other.loss - evidence.gain


class Scorer:
    """Simulates each site once, within a budget of effort, so that a fit is repeatable."""

    def __init__(self, record: Record, effort: int) -> None:
        self._record, self.effort_left = record, effort
        self._most_effort = int(effort * _DEAREST_PART)
        self._histories = [record.jobs, *(replica_of(record.jobs, x) for x in _REPLICA_SEEDS)]
        self._scores: dict[tuple[Site, int], Score] = {}
        rows = np.arange(record.first, len(record.jobs))
        self.stretches = np.array_split(rows, min(_STRETCHES, len(rows)))

    @property
    def exhausted(self) -> bool:
        return self.effort_left <= 0

    def score(self, sites: Sequence[Site], *, replicas: bool = False) -> list[Score]:
        """With `replicas`, luck is averaged out over them, for as long as the budget lasts."""
        plays = range(len(self._histories) if replicas and not self.exhausted else 1)
        wanted = dict.fromkeys((site, play) for site in sites for play in plays)
        new = [run for run in wanted if run not in self._scores]
        for run, (waits, effort) in zip(new, on_all_cores(self._simulate, new), strict=True):
            self._scores[run] = self.score_waits(waits)
            self.effort_left -= effort
        return [_mean([self._scores[site, play] for play in plays]) for site in sites]

    def score_waits(self, waits: Floats) -> Score:
        if not np.isfinite(waits).all():
            endless = np.full(len(self.stretches), np.inf)
            return Score(endless, endless, diverges=True)
        recorded = self._record.wait
        errors = np.array([log_error(waits[rows], recorded[rows]) for rows in self.stretches])
        ours, real = (
            np.array([side[rows].mean() for rows in self.stretches]) + _MEAN_SLACK_SECONDS
            for side in (waits, recorded)
        )
        # A queue may come a little early or late, so each stretch is allowed its neighbours'.
        padded = np.pad(real, 1, "edge")
        usual = np.maximum(np.max([padded[:-2], real, padded[2:]], axis=0), real.mean())
        return Score(
            errors,
            errors + _MEAN_WEIGHT * np.abs(np.log(np.maximum(ours / real, _LEAST_RATIO))),
            diverges=bool((ours > _MOST_TIMES_THE_RECORD * usual).any()),
        )

    def _simulate(self, run: tuple[Site, int]) -> tuple[Floats, int]:
        site, jobs = run[0], self._histories[run[1]]
        settings = Settings(gpus=site.total_gpus, site=site, predict_on="exact")
        records = Simulator(jobs, settings).play(TODAY, effort_limit=self._most_effort).records
        waits = np.maximum(records.start - (jobs.submit_time - jobs.submit_time[0]), 0)
        return waits, int(records.tally.effort) + _EFFORT_A_JOB * len(jobs)


def _mean(scores: Sequence[Score]) -> Score:
    return Score(
        np.mean([score.errors for score in scores], axis=0),
        np.mean([score.losses for score in scores], axis=0),
        any(score.diverges for score in scores),
    )
