"""When a live cluster's jobs will start and finish: a median and a 90% time for each."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from queuetune.scheduler.job import Job, Promise
from queuetune.scheduler.predictions.calibration import Calibration
from queuetune.scheduler.views import Basis

if TYPE_CHECKING:
    from queuetune.scheduler.cluster import Cluster


class Times(NamedTuple):
    """Seconds from the moment of the foresight."""

    wait: float
    remaining: float
    p90_wait: float
    p90_remaining: float
    basis: Basis
    group: int


class Foresight:
    """All unfinished jobs, as seen at one moment."""

    def __init__(self, cluster: Cluster, newcomer: Job | None) -> None:
        self.outlook = cluster.outlook(newcomer)
        self._epoch = cluster.spec.epoch
        self._calibration = Calibration(cluster.spec, cluster.ledger, self.outlook)

    def of(self, job_id: int) -> Times:
        place = self.outlook.place(job_id)
        wait, remaining = float(self.outlook.wait[place]), float(self.outlook.remaining[place])
        p90, basis = self._calibration.p90(place)
        p90_wait = wait * p90 / remaining if remaining else wait
        return Times(wait, remaining, p90_wait, p90, basis, int(self._calibration.groups[place]))

    def promise(self, job_id: int) -> Promise:
        times, now = self.of(job_id), self.outlook.now
        return Promise(
            finish=now + times.remaining,
            p90_finish=now + times.p90_remaining,
            group=times.group,
            epoch=self._epoch,
        )


def foresee(cluster: Cluster, newcomer: Job | None = None) -> Foresight:
    return Foresight(cluster, newcomer)
