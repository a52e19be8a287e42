"""Jobs grouped by all that a site can tell them apart by, but for their age and estimate."""

import math
from typing import NamedTuple

import numpy as np

from queuetune.simulator.model.admission import binding_limits, shapes_of
from queuetune.simulator.model.sites.placement import Shape
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_classes import out_of_reach
from queuetune.simulator.model.workload import Workload


class Profile(NamedTuple):
    user: str
    account: str
    qos: str
    partition: str
    shape: Shape
    time_limit: float
    """0 if it cannot keep the job out of a partition."""
    priority: float
    """NaN if unknown, as is `throttle`."""
    array: str
    """Empty unless the array is throttled."""
    throttle: float
    out_of_reach: bool = False
    """Kueue and Volcano: the router leaves its kind alone."""

    @property
    def gpus(self) -> float:
        return self.shape.gpus

    @property
    def gpu_type(self) -> str:
        return self.shape.gpu_type


_ANY_JOB = Profile("", "", "", "", Shape("", 1.0), 0, math.nan, "", math.nan)


class Profiles:
    def __init__(self, jobs: Workload, site: Site, *, by_priority: bool, alike: bool) -> None:
        """Slurm's recorded priorities are an outcome, and differ for every job: leave them out."""
        if alike:
            self.of_job, self.all = np.zeros(len(jobs), np.int32), [_ANY_JOB]
            return
        unknown = np.full(len(jobs), np.nan)
        columns = (
            *(jobs.user, jobs.account, jobs.qos, jobs.partition),
            shapes_of(jobs, site),
            binding_limits(jobs, site),
            _comparable(jobs.priority if by_priority else unknown),
            np.where(np.isnan(jobs.array_throttle), "", jobs.array),
            _comparable(jobs.array_throttle),
            _out_of_reach(jobs, site),
        )
        numbers: dict[tuple[object, ...], int] = {}
        rows = zip(*columns, strict=True)
        self.of_job = np.array([numbers.setdefault(row, len(numbers)) for row in rows], np.int32)
        self.all = list(map(Profile._make, numbers))


def _out_of_reach(jobs: Workload, site: Site) -> list[bool]:
    if site.scheduler == "slurm":
        return [False] * len(jobs)
    return list(map(bool, out_of_reach(jobs.kubernetes_kind, site.scheduler)))


def _comparable(values: np.ndarray) -> list[float]:
    # Tuples are equal if they hold the very same NaN.
    return [value if value == value else math.nan for value in values.tolist()]
