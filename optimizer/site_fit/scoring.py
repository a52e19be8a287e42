"""How well a site reproduces the recorded waits."""

import math
from collections.abc import Sequence

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.optimizer.site_fit.record import Record
from queuetune.simulator.analysis.trust import log_error
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.simulator import Simulator

# Most jobs hardly wait, so by log_error alone a site in which too few wait would win.
_MEAN_WEIGHT = 0.25
_MEAN_SLACK_SECONDS = 60
# Beside its run, a site costs about this much effort for each job.
_EFFORT_A_JOB = 300
_DEAREST_PART = 0.1


class Scorer:
    """Simulates each site once, within a budget of effort, so that a fit is repeatable."""

    def __init__(self, record: Record, effort: int) -> None:
        self._record, self._effort_left = record, effort
        self._most_effort = int(effort * _DEAREST_PART)
        self.losses: dict[Site, float] = {}

    @property
    def exhausted(self) -> bool:
        return self._effort_left <= 0

    def score(self, sites: Sequence[Site]) -> list[float]:
        """Lower is better. Infinite for a site that is too slow to simulate."""
        new = [site for site in dict.fromkeys(sites) if site not in self.losses]
        for site, (loss, effort) in zip(new, on_all_cores(self._simulate, new), strict=True):
            self.losses[site] = loss
            self._effort_left -= effort
        return [self.losses[site] for site in sites]

    def _simulate(self, site: Site) -> tuple[float, int]:
        jobs, recorded = self._record.jobs, self._record.wait
        settings = Settings(gpus=site.total_gpus, site=site, predict_on="exact")
        records = Simulator(jobs, settings).play(TODAY, effort_limit=self._most_effort).records
        effort = int(records.tally.effort) + _EFFORT_A_JOB * len(jobs)
        waits = np.maximum(records.start - (jobs.submit_time - jobs.submit_time[0]), 0)
        if not np.isfinite(waits).all():
            return math.inf, effort
        ratio = (waits.mean() + _MEAN_SLACK_SECONDS) / (recorded.mean() + _MEAN_SLACK_SECONDS)
        return log_error(waits, recorded) + _MEAN_WEIGHT * abs(math.log(ratio)), effort
