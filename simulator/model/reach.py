"""How an export's options change which queue a job joins, and whether it joins one at all."""

import math

import numpy as np
from pydantic import Field

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.value import Value
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

Origin = tuple[str, str, str]
"""A job's user, account and partition, as the history has them."""


class Reach(Value):
    config: Config
    passed_over: frozenset[Origin] = frozenset()
    """On a site: these jobs get no points. They count with the last queue."""
    node_gpus: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """By a job's partition: it is sized as if it held nodes of one of these sizes whole."""

    def passes_over(self, jobs: Workload) -> Flags:
        return np.array([origin in self.passed_over for origin in origins(jobs)])

    def widths(self, jobs: Workload) -> Floats:
        """The GPUs by which each job is routed."""
        rows = zip(jobs.partition, jobs.gpus, np.nan_to_num(jobs.nodes), strict=True)
        return np.array([self._width(*row) for row in rows], float)

    def queues(self, jobs: Workload, estimates: Floats, limits: Floats, usual: int) -> Ints:
        """Each job's queue, or `usual` where the configuration alone decides."""
        queues, widths = np.full(len(jobs), usual), self.widths(jobs)
        seconds = np.where(np.isnan(limits), estimates, limits)
        for row in np.flatnonzero((widths != jobs.gpus) & np.isfinite(estimates)):
            queues[row] = self.config.route(widths[row] * estimates[row], seconds[row], widths[row])
        queues[self.passes_over(jobs)] = len(self.config.queues) - 1
        return queues

    def _width(self, partition: str, gpus: float, nodes: float) -> float:
        sizes = self.node_gpus.get(partition, ())
        return max((max(nodes, math.ceil(gpus / size)) * size for size in sizes), default=gpus)


class SettingsWithReach(Settings):
    """Those under which one export's configuration runs. Baselines take no notice of `reach`."""

    reach: Reach


def reach_of(settings: Settings) -> Reach | None:
    return settings.reach if isinstance(settings, SettingsWithReach) else None


def origins(jobs: Workload) -> list[Origin]:
    return list(zip(jobs.user, jobs.account, jobs.partition, strict=True))
