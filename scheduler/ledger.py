"""What a cluster has learned from its latest finished jobs."""

import math
import statistics
from collections import OrderedDict, deque

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.job import Job
from queuetune.scheduler.runs import Runs, requeued_at, runs_of
from queuetune.simulator.estimates.assumptions import UNKNOWN_DURATION
from queuetune.simulator.estimates.record import ENTRY, Record, code

REMEMBERED_JOBS = 5000
_SCORES_PER_GROUP = 500
_STARTUPS = 50
# A shorter run is a job that never got going, and says nothing of how long the next one takes.
_TELLING_SECONDS = 0.5


class Ledger:
    """Depends only on the last REMEMBERED_JOBS, so a restarted server learns the same again."""

    def __init__(self) -> None:
        self.jobs: OrderedDict[int, Job] = OrderedDict()
        self.others: OrderedDict[int, Job] = OrderedDict()
        """Ended jobs that took room and were charged, but whose run times teach nothing."""
        self.side_runs: dict[int, bytes] = {}
        """By job, the RUNs that `record` lacks: those that were lost, and those of the others."""
        self._entries: deque[bytes] = deque(maxlen=REMEMBERED_JOBS)
        self._by_owner: dict[tuple[str, str], deque[Job]] = {}
        self._promises: deque[bytes] = deque(maxlen=REMEMBERED_JOBS)
        self._evidence: Floats | None = None
        self._timed_starts: deque[Job] = deque(maxlen=_STARTUPS)
        self._median_duration: float | None = UNKNOWN_DURATION
        self.startup = 0.0
        """Seconds that Ray has lately taken to start a command."""

    def add(self, job: Job) -> None:
        if job.id in self.jobs:
            return
        self.jobs[job.id] = job
        self._median_duration = None
        if job.state.lost_runs:
            self.side_runs[job.id] = job_runs(job)[:-1].tobytes()
        self._entries.append(np.array(entry(job), ENTRY).tobytes())
        if job.duration >= _TELLING_SECONDS:
            self._by_owner.setdefault(_owner(job), deque(maxlen=2)).append(job)
        self._promises.append(np.array(_outcome(job), float).tobytes())
        self._evidence = None
        if job.state.startup is not None:
            self._timed_starts.append(job)
            self.startup = statistics.median(job.state.startup or 0 for job in self._timed_starts)
        if len(self.jobs) > REMEMBERED_JOBS:
            _, oldest = self.jobs.popitem(last=False)
            self.side_runs.pop(oldest.id, None)
            runs = self._by_owner.get(_owner(oldest))
            if runs and runs[0] is oldest:
                runs.popleft()
                if not runs:
                    del self._by_owner[_owner(oldest)]

    def add_other(self, job: Job) -> None:
        self.others[job.id], self.side_runs[job.id] = job, job_runs(job).tobytes()
        if len(self.others) > REMEMBERED_JOBS:
            self.drop_other(next(iter(self.others)))

    def drop_other(self, job_id: int) -> None:
        if self.others.pop(job_id, None):
            del self.side_runs[job_id]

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
        """The columns that `measured_stretch` takes, for the latest ended jobs of one group."""
        if self._evidence is None:
            self._evidence = np.frombuffer(b"".join(self._promises)).reshape(-1, 6).T
        own = np.flatnonzero((self._evidence[0] == epoch) & (self._evidence[1] == group))
        return self._evidence[2:, own[-_SCORES_PER_GROUP:]]


def entry(job: Job) -> tuple[float, ...]:
    """The job's last run as an ENTRY. It counts as submitted from when it could have started."""
    spec, state = job.spec, job.state
    end = state.ended if job.measured and state.ended is not None else math.inf
    began = job.last_start if job.running or job.measured else None
    start = math.inf if began is None else began
    submit = min(max(state.released or spec.submitted, state.not_before or -math.inf), start)
    if state.lost_runs:
        submit = requeued_at(state.lost_runs[-1], start)
    names = map(code, (spec.user, spec.name, spec.account))
    lengths = spec.time_limit or math.inf, job.stated_duration or math.nan
    return *names, spec.gpus, *lengths, submit, start, end, job.duration


def job_runs(job: Job) -> Runs:
    first = np.array([entry(job)], ENTRY)[0]
    if job.state.lost_runs:
        first["submit"] = job.spec.submitted
    return runs_of(job.id, first, job.spans, job.cut_short)


def _outcome(job: Job) -> list[float]:
    """The epoch and group of its promise, if it had one, and then what `promises` gives."""
    if not (promise := job.state.promise):
        return [math.nan] * 6
    times = promise.finish, promise.p90_finish, job.state.ended or 0
    return [promise.epoch, promise.group, *(time - job.spec.submitted for time in times), 0]


def _owner(job: Job) -> tuple[str, str]:
    return job.spec.user, job.spec.name
