"""What a cluster has learned from its latest finished jobs."""

import math
import statistics
from collections import OrderedDict, deque
from typing import TypeVar

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.job import Job
from queuetune.simulator.estimates.assumptions import UNKNOWN_DURATION
from queuetune.simulator.estimates.record import ENTRY, Record, code

REMEMBERED_JOBS = 5000
_SCORES_PER_GROUP = 500
_STARTUPS = 50
# A shorter run is a job that never got going, and says nothing of how long the next one takes.
_TELLING_SECONDS = 0.5

_Key = TypeVar("_Key")


class Ledger:
    """Depends only on the last REMEMBERED_JOBS, so a restarted server learns the same again."""

    def __init__(self) -> None:
        self.jobs: OrderedDict[int, Job] = OrderedDict()
        self._entries: deque[bytes] = deque()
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
        self._entries.append(np.array(entry(job), ENTRY).tobytes())
        if job.duration >= _TELLING_SECONDS:
            self._by_owner.setdefault(_owner(job), deque(maxlen=2)).append(job)
        if job.state.promise:
            self._by_group.setdefault(_group(job), deque(maxlen=_SCORES_PER_GROUP)).append(job)
            self._scores.pop(_group(job), None)
        if job.state.startup is not None:
            self._timed_starts.append(job)
            self.startup = statistics.median(job.state.startup or 0 for job in self._timed_starts)
        if len(self.jobs) > REMEMBERED_JOBS:
            _, oldest = self.jobs.popitem(last=False)
            self._entries.popleft()
            if oldest.duration >= _TELLING_SECONDS:
                _forget(self._by_owner, _owner(oldest), oldest)
            if oldest.state.promise:
                _forget(self._by_group, _group(oldest), oldest)
                self._scores.pop(_group(oldest), None)

    @property
    def record(self) -> Record:
        """An entry for each of `jobs`, in the order that they ended."""
        return np.frombuffer(b"".join(self._entries), ENTRY)

    def last_durations(self, user: str, name: str) -> tuple[float, float]:
        """The latest and the previous run of this user and name; NaN where there is none."""
        runs = self._by_owner.get((user, name), ()) if user or name else ()
        latest, previous, *_ = *(job.duration for job in reversed(runs)), math.nan, math.nan
        return latest, previous

    def median_duration(self) -> float:
        if self._median_duration is None:
            runs = self.record["run"]
            runs = runs[runs >= _TELLING_SECONDS]
            self._median_duration = float(np.median(runs)) if len(runs) else UNKNOWN_DURATION
        return self._median_duration

    def promises(self, epoch: int, group: int) -> Floats:
        """Three rows for the latest ended jobs of one group: promised, 90% and actual JCT."""
        key = (epoch, group)
        if key not in self._scores:
            self._scores[key] = np.reshape(list(map(_jcts, self._by_group.get(key, ()))), (-1, 3)).T
        return self._scores[key]


def entry(job: Job) -> tuple[float, ...]:
    """The job as an ENTRY. It counts as submitted from when it could have started."""
    spec, state = job.spec, job.state
    stated = spec.duration or (spec.work and spec.work / state.full_speedup) or math.nan
    end = state.ended if job.measured and state.ended is not None else math.inf
    ran = state.started is not None and (state.held > 0 or job.measured)
    start = (state.started or 0.0) if ran else math.inf
    submit = min(max(state.released or spec.submitted, state.not_before or -math.inf), start)
    names = map(code, (spec.user, spec.name, spec.account))
    return (
        *names,
        spec.gpus,
        spec.time_limit or math.inf,
        stated,
        submit,
        start,
        end,
        job.duration,
    )


def _jcts(job: Job) -> list[float]:
    promise, ended = job.state.promise, job.state.ended
    assert promise
    assert ended is not None
    return [time - job.spec.submitted for time in (promise.finish, promise.p90_finish, ended)]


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
