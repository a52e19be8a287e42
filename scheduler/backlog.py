"""The unfinished jobs as columns, kept up to date so that no decision loops over them."""

import math
from collections.abc import Iterable
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Floats
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import Job, JobSpec
from queuetune.scheduler.ledger import entry, job_runs
from queuetune.scheduler.site_terms import Terms
from queuetune.simulator.estimates.record import ENTRY, code
from queuetune.simulator.futures import Futures
from queuetune.simulator.model.job_requests import ASKED
from queuetune.simulator.model.progress import settled

Rows = NDArray[np.void]
NO_GROUP = -1

# What the simulator tells requests apart by. A job's own limit is given to each play.
_ON_A_POOL = ("gpus", "model")
_COUNTED, _UNTOLD = ("cpus", "memory"), ("name", "time_limit")
_ON_A_SITE = (*_ON_A_POOL, *(name for name in ASKED if name not in (*_COUNTED, *_UNTOLD)))

_AS_IN_STATE = ("estimate", "predicted", "full_rate", "rate", "since", "done", "debt", "held")
_FLOATS = (
    *("gpus", *_AS_IN_STATE, "allocation", "allocation_changed", "opened", "submitted"),
    *("released", "promised", "promised_p90", "limit", "not_before", "priority", "chosen"),
)
_from_state = attrgetter(*_AS_IN_STATE)

ROW = np.dtype(
    [(name, np.int64) for name in ("id", "request", "queue", "group")]
    + [("entry", ENTRY), ("learns", np.bool_), ("running", np.bool_), ("ordinary", np.bool_)]
    + [(name, np.float64) for name in _FLOATS]
)
"""An `ordinary` job has GPUs, and runs in none of the site's reservations."""


def owed(rows: Rows, now: float, startup: float) -> Floats:
    """The work that each row must spend on restarts and starting up."""
    starting = np.maximum(startup - np.maximum(now - rows["opened"], 0), 0)
    return np.asarray(rows["debt"] + np.where(rows["held"] > 0, 0, starting * rows["full_rate"]))


def holding(rows: Rows, now: float) -> Floats:
    """What runs is decided once for each instant, so until the clock moves on, a new allocation
    is only a proposal. After that it binds, acted on or not."""
    return np.where(rows["allocation_changed"] < now, rows["allocation"], rows["held"])


def in_line(rows: Rows) -> Rows:
    """A copy by priority, then arrival, with blocked jobs last."""
    # Among blocked jobs, the order of ids puts each after those that it depends on.
    rank = np.where(np.isinf(rows["released"]), np.inf, -np.nan_to_num(rows["priority"]))
    return rows.take(np.lexsort((rows["id"], rows["released"], rank)))


class Backlog:
    def __init__(self, spec: ClusterSpec, jobs: Iterable[Job] = ()) -> None:
        self._spec = spec
        self._rows = np.zeros(64, ROW)
        self._place: dict[int, int] = {}
        self.specs: dict[int, JobSpec] = {}
        self.futures: dict[object, Futures] = {}
        """Those of the latest plays, which the next ones can mostly use again."""
        self.lost_runs: dict[int, bytes] = {}
        """The RUNs that unfinished jobs have lost."""
        self.terms: dict[int, Terms] = {}
        """Of the jobs, ended ones too, that have lately been asked about."""
        self.refused: dict[int, bool] = {}
        """By request: whether the site would never start it."""
        self._told: tuple[str, ...] = _ON_A_POOL
        if site := spec.site and spec.rules:
            reserved = ["reservation"] if site.reservations else []
            self._told = (*_ON_A_SITE, *sorted(site.counted), *reserved)
        for job in jobs:
            self.put(job)

    def __len__(self) -> int:
        return len(self._place)

    def put(self, job: Job) -> None:
        """Add, update or, if it has ended or is on hold, remove a job."""
        self.terms.pop(job.id, None)
        self.lost_runs.pop(job.id, None)
        if job.unfinished and not job.state.on_hold:
            if job.state.lost_runs:
                self.lost_runs[job.id] = job_runs(job)[:-1].tobytes()
            place = self._place.setdefault(job.id, len(self))
            if place == len(self._rows):
                self._rows = np.concatenate([self._rows, self._rows])
            self._rows[place], self.specs[job.id] = self._row(job), job.spec
        elif job.id in self._place:
            place = self._place.pop(job.id)
            del self.specs[job.id]
            if place < len(self):
                self._rows[place] = self._rows[len(self)]
                self._place[int(self._rows["id"][place])] = place

    def rerank(self, job: Job) -> None:
        """A quicker `put`, for a job of which only the priority has changed."""
        if (place := self._place.get(job.spec.id)) is not None:
            priority = job.state.priority
            self._rows["priority"][place] = math.nan if priority is None else priority

    def at(self, now: float, *newcomers: Job | None) -> Rows:
        """The rows `in_line`, with progress up to `now`."""
        more = [self._row(job) for job in newcomers if job]
        count = len(self) + len(more)
        while count > len(self._rows):
            self._rows = np.concatenate([self._rows, self._rows])
        self._rows[len(self) : count] = np.array(more, ROW)
        rows = in_line(self._rows[:count])
        worked = rows["rate"] * (now - rows["since"])
        rows["done"], rows["debt"] = settled(rows["done"], rows["debt"], worked)
        return rows

    def request(self, spec: JobSpec) -> int:
        """A number that jobs share if the simulator need not tell their requests apart."""
        told = [getattr(spec, name) for name in self._told]
        if spec.time_limit and spec.time_limit > self._spec.rules.least_max_wall:
            told.append(spec.time_limit)
        return code(repr(told))

    def learns(self, job: Job) -> bool:
        """Whether predictions take its run time from the cluster's model, once there is one."""
        unstated = job.spec.duration is None and job.spec.work is None
        source = self._spec.predict_on if job.spec.gpus else "limit"
        return not job.state.progress and (source == "learned" or (source == "stated" and unstated))

    def _row(self, job: Job) -> tuple[object, ...]:
        state, promise = job.state, job.state.promise
        return (
            job.id,
            self.request(job.spec),
            state.queue,
            promise.group if promise and promise.epoch == self._spec.epoch else NO_GROUP,
            entry(job),
            self.learns(job),
            job.running,
            job.spec.gpus > 0 and not self._spec.terms.is_reserved(job.spec),
            job.spec.gpus,
            *_from_state(state),
            state.allocation,
            -math.inf if state.allocation_changed is None else state.allocation_changed,
            state.attempt.opened if state.attempt else math.inf,
            job.spec.submitted,
            math.inf if state.released is None else state.released,
            promise.finish if promise else math.nan,
            promise.p90_finish if promise else math.nan,
            job.spec.time_limit or math.inf,
            state.not_before or 0.0,
            math.nan if state.priority is None else state.priority,
            math.inf if state.chosen is None else state.chosen,
        )
