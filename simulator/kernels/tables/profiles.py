"""Jobs grouped by all that a site can tell them apart by, but for their age and estimate."""

import math
from typing import NamedTuple

import numpy as np

from queuetune.simulator.model.workload import Workload


class Profile(NamedTuple):
    """An unknown number is NaN."""

    user: str
    account: str
    qos: str
    partition: str
    gpu_type: str
    gpus: float
    nodes: float
    priority: float
    array: str
    """Empty unless the array is throttled."""
    throttle: float


_ANY_JOB = Profile("", "", "", "", "", 1.0, math.nan, math.nan, "", math.nan)


class Profiles:
    def __init__(self, jobs: Workload, *, by_priority: bool, alike: bool) -> None:
        """Slurm's recorded priorities are an outcome, and differ for every job: leave them out."""
        if alike:
            self.of_job, self.all = np.zeros(len(jobs), np.int32), [_ANY_JOB]
            return
        unknown = np.full(len(jobs), np.nan)
        columns = (
            *(jobs.user, jobs.account, jobs.qos, jobs.partition, jobs.gpu_type),
            jobs.gpus.tolist(),
            _comparable(jobs.nodes),
            _comparable(jobs.priority if by_priority else unknown),
            np.where(np.isnan(jobs.array_throttle), "", jobs.array),
            _comparable(jobs.array_throttle),
        )
        numbers: dict[tuple[object, ...], int] = {}
        rows = zip(*columns, strict=True)
        self.of_job = np.array([numbers.setdefault(row, len(numbers)) for row in rows], np.int32)
        self.all = list(map(Profile._make, numbers))


def _comparable(values: np.ndarray) -> list[float]:
    # Tuples are equal if they hold the very same NaN.
    return [value if value == value else math.nan for value in values.tolist()]
