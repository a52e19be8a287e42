"""What a cluster has learned from its latest finished jobs."""

import math
import statistics
from collections import OrderedDict, deque
from typing import TypeVar

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.job import Job
from queuetune.simulator.estimates.assumptions import UNKNOWN_DURATION

REMEMBERED_JOBS = 5000
_SCORES_PER_GROUP = 500
_STARTUPS = 50

_Key = TypeVar("_Key")


class Ledger:
    """Depends only on the last REMEMBERED_JOBS, so a restarted server learns the same again."""

    def __init__(self) -> None:
        self.jobs: OrderedDict[int, Job] = OrderedDict()
        self._by_owner: dict[tuple[str, str], deque[Job]] = {}
        self._by_group: dict[tuple[int, int], deque[Job]] = {}
        self._scores: dict[tuple[int, int], Floats] = {}
        self._timed_starts: deque[Job] = deque(maxlen=_STARTUPS)
        self._median_duration: float | None = UNKNOWN_DURATION
        self.startup = 0.0
        """Seconds that Ray has lately taken to start a command."""

    def add(self, job: Job) -> None:
        if job.id in self.jobs:
            return
        self.jobs[job.id] = job
        self._median_duration = None
        self._by_owner.setdefault(_owner(job), deque(maxlen=2)).append(job)
        if job.state.promise:
            self._by_group.setdefault(_group(job), deque(maxlen=_SCORES_PER_GROUP)).append(job)
            self._scores.pop(_group(job), None)
        if job.state.startup is not None:
            self._timed_starts.append(job)
            self.startup = statistics.median(job.state.startup or 0 for job in self._timed_starts)
        if len(self.jobs) > REMEMBERED_JOBS:
            _, oldest = self.jobs.popitem(last=False)
            _forget(self._by_owner, _owner(oldest), oldest)
            if oldest.state.promise:
                _forget(self._by_group, _group(oldest), oldest)
                self._scores.pop(_group(oldest), None)

    def last_durations(self, user: str, name: str) -> tuple[float, float]:
        """The latest and the previous run of this user and name; NaN where there is none."""
        runs = self._by_owner.get((user, name), ()) if user or name else ()
        latest, previous, *_ = *(job.duration for job in reversed(runs)), math.nan, math.nan
        return latest, previous

    def median_duration(self) -> float:
        if self._median_duration is None:
            self._median_duration = statistics.median(job.duration for job in self.jobs.values())
        return self._median_duration

    def lateness(self, epoch: int, group: int) -> Floats:
        """JCT over promised JCT, for the latest finished jobs of one calibration group."""
        key = (epoch, group)
        if key not in self._scores:
            self._scores[key] = np.array([job.lateness for job in self._by_group.get(key, ())])
        return self._scores[key]


def _owner(job: Job) -> tuple[str, str]:
    return job.spec.user, job.spec.name


def _group(job: Job) -> tuple[int, int]:
    assert job.state.promise
    return job.state.promise.epoch, job.state.promise.group


def _forget(index: dict[_Key, deque[Job]], key: _Key, job: Job) -> None:
    if index[key][0] is job:
        index[key].popleft()
    if not index[key]:
        del index[key]
