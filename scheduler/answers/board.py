"""The predicted times of unfinished jobs, and why they wait, in a form that can be stored."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json, to_json

from queuetune.scheduler.answers.waiting import NAMED_JOBS, Why, why_it_waits
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.explanations import Explanations
from queuetune.scheduler.obstacles import Obstacles
from queuetune.scheduler.predictions.promises import Foresight, Times
from queuetune.scheduler.views import Basis, WaitingFor, WaitReason, preemptible
from queuetune.simulator.model.sites.entitlements import PreemptMode

_NO_TIMES = (0, 0, 0, 0, None)


class Posting(NamedTuple):
    """Seconds from the board's moment. A job on hold has no times."""

    phase: str
    reason: WaitReason | None
    message: str
    awaited: tuple[int, ...]
    wait: float = 0
    p90_wait: float = 0
    remaining: float = 0
    p90_remaining: float = 0
    basis: Basis | None = None
    preemption: PreemptMode | None = None


@dataclass(frozen=True)
class Board:
    at: float
    entries: dict[int, Posting]

    def covers(self, jobs: Iterable[Job]) -> bool:
        """Whether it was made for these jobs as they now are."""
        return all(
            job.id in self.entries and self.entries[job.id].phase == job.state.phase
            for job in jobs
            if _is_posted(job)
        )

    def times(self, job: Job, now: float) -> dict[str, Any]:
        """The predicted fields of a job's view. However old they are, none lies in the past."""
        if not _is_posted(job):
            return {}
        entry, age = self.entries[job.id], now - job.spec.submitted
        fields: dict[str, Any] = {"preemptible": preemptible(entry.preemption)}
        if entry.reason:
            why = WaitingFor(reason=entry.reason, message=entry.message, jobs=entry.awaited)
            fields["waiting_for"] = why
        if entry.basis is None:
            return fields
        waits, passed = job.state.held == 0, max(now - self.at, 0)
        # A job that has not started when it should have still has its whole run before it.
        remaining = max(entry.remaining - (min(passed, entry.wait) if waits else passed), 0)
        p90 = entry.p90_remaining - (min(passed, entry.p90_wait) if waits else passed)
        wait, p90_wait = max(entry.wait - passed, 0), max(entry.p90_wait - passed, 0)
        times = Times(wait, remaining, p90_wait, max(p90, remaining), entry.basis)
        fields |= {"predicted_jct": age + remaining, "p90_jct": age + times.p90_remaining}
        return fields | times.counted_from(now, waits=waits)

    def encode(self) -> bytes:
        return to_json((self.at, list(self.entries), list(self.entries.values())))

    @classmethod
    def decode(cls, body: bytes) -> "Board":
        at, ids, entries = from_json(body)
        return cls(at, dict(zip(ids, starmap(Posting, entries), strict=True)))


def _is_posted(job: Job) -> bool:
    return job.unfinished and job.spec.gpus > 0


def draw_up(cluster: Cluster, jobs: Iterable[Job], seen: Foresight) -> Board:
    obstacles, schedule = Obstacles(cluster), seen.schedule
    explain, entries = Explanations(cluster, obstacles).of, {}
    columns = schedule.wait, schedule.p90_wait, schedule.remaining, schedule.p90_remaining
    bases = np.where(schedule.learned, "learned", "default")
    rows = zip(*(column.tolist() for column in (*columns, bases)), strict=True)
    times = dict(zip(schedule.ids.tolist(), rows, strict=True))
    preempts = cluster.spec.terms.preempts
    for job in filter(_is_posted, jobs):
        state, id_ = job.state, job.spec.id
        why: Why = None, "", ()
        if state.held == 0 and state.watched:
            why = *explain(job), tuple(state.open_dependencies[:NAMED_JOBS])
        elif state.held == 0:
            why = why_it_waits(cluster, job, seen.outlook, obstacles)
        mode = cluster.spec.preemption_of(job.spec) if preempts else None
        own = _NO_TIMES if state.on_hold else times[id_]
        entries[id_] = Posting._make((state.phase, *why, *own, mode))
    return Board(cluster.now, entries)
