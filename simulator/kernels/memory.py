"""Allocates the kernels' memory for one run, and calls them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.stopping import Stop, current_stop, run_interruptibly
from queuetune.simulator.compiling.compiler import Entry
from queuetune.simulator.compiling.pointers import borrow
from queuetune.simulator.compiling.scans import SCAN_BLOCK
from queuetune.simulator.kernels import state
from queuetune.simulator.kernels.state import (
    Array,
    Dependencies,
    Errand,
    History,
    JobLog,
    Jobs,
    Outset,
    Queues,
    Scratch,
    World,
)

Milestone = Literal["start", "finish"]
NO_EFFORT_LIMIT = 2**62
# About a tenth of a second. So short a run need not be handed to a thread that Ctrl-C can leave.
_BRIEF_EFFORT = 6_000_000
_NOTHING, _NOBODY = np.zeros(0), np.zeros(0, np.int64)
NO_HISTORY = History(_NOBODY, _NOTHING, _NOTHING, _NOBODY, _NOTHING, _NOBODY, 0)
NO_DEPENDENCIES = Dependencies(_NOBODY, _NOBODY, _NOBODY, _NOBODY)
_NO_PRESENT = Outset(0, 0, _NOTHING, _NOTHING, _NOTHING, False, *[_NOTHING] * 4)
_UNUSED = state.record(unused=np.bool_)


class Stateless(NamedTuple):
    unused: Array = _NOTHING


class Scheduler(NamedTuple):
    """A scheduler's code and memory. Predictions copy all of it but the tables."""

    entry: Entry[[World, World, World, World], None]
    tables: Any
    own: Any = Stateless()
    """A named tuple of flat arrays, with their first values."""
    by_job: np.dtype[Any] | None = None
    listed: np.dtype[Any] | None = None
    lists_of_a_job: int = 1
    """The most items of `listed` that stand for one job."""


class Capacity(NamedTuple):
    tables: Any
    occupancy: Any = Stateless()
    """A named tuple of flat arrays, as they are on an empty cluster."""
    holdings: int = 0
    """The most that there can be. With none, the capacity is one pool."""
    shared: bool = False


class Setup(NamedTuple):
    """A policy on a cluster, ready for one run."""

    rules: SimpleNamespace
    queues: Queues
    scheduler: Scheduler
    capacity: Capacity


@dataclass(frozen=True)
class Playback:
    jobs: Jobs
    """With the queues and estimates that jobs were given on arrival."""
    records: JobLog
    probe_gpus: Floats
    probe_waiting: Floats


def with_columns(jobs: Jobs, **columns: Any) -> Jobs:
    """The columns are copied, since a read-only or strided one would be compiled for anew."""
    copies: dict[str, Any] = {}
    for name, column in columns.items():
        copies[name] = np.array(column, getattr(jobs, name).dtype)
        if copies[name].shape != jobs.submit.shape:
            raise ValueError(f"{name} needs one value for each of the {len(jobs.submit)} jobs")
    return jobs._replace(**copies)


def dependency_table(first: Ints, before: Ints) -> Dependencies:
    """From the form of `Workload.dependencies`."""
    count = len(first) - 1
    dependants = np.repeat(np.arange(count), np.diff(first))
    first_after = np.r_[0, np.cumsum(np.bincount(before, minlength=count))]
    after = dependants[np.argsort(before, kind="stable")]
    return Dependencies(np.array(first, np.int64), np.array(before, np.int64), first_after, after)


def play(
    setup: Setup,
    jobs: Jobs,
    *,
    awaited: slice | Flags | Ints,
    awaits_starts: bool = False,
    history: History = NO_HISTORY,
    dependencies: Dependencies = NO_DEPENDENCIES,
    predict: Flags | None = None,
    on_estimates: bool = True,
    effort_limit: int = NO_EFFORT_LIMIT,
    probe_times: Floats = _NOTHING,
    present: Outset = _NO_PRESENT,
) -> Playback:
    """Run until the awaited jobs end. Of the arguments, only the results in `present` change."""
    count, rules = len(jobs.submit), setup.rules
    jobs = jobs._replace(
        estimate=jobs.estimate.copy(),
        predicted=jobs.predicted.copy(),
        queue=jobs.queue.copy(),
        as_wide=np.arange(count, dtype=np.int32),
        alike=np.arange(count, dtype=np.int32),
        crowd_sum=np.empty(count),
        crowd_samples=np.empty(count),
    )
    history = history._replace(
        latest=history.latest.copy(), previous=history.previous.copy(), counts=history.counts.copy()
    )
    flags = np.zeros(count, np.int8)
    flags[awaited] = 1
    records = _job_log(count)
    records.tally["awaited"] = np.count_nonzero(flags)
    probe_gpus, probe_waiting = np.zeros((2, len(probe_times), rules.queues))
    stop = Stop(current_stop())
    errand = Errand(
        jobs=count,
        first_scored=int(flags.argmax()),
        awaited=flags,
        awaits_starts=bool(awaits_starts),
        predict=np.zeros(count, bool) if predict is None else np.array(predict, bool),
        on_estimates=bool(on_estimates),
        effort_limit=int(effort_limit),
        stop=stop.flag,
        probes=len(probe_times),
        probe_times=np.array(probe_times, np.float64),
        probe_gpus=probe_gpus.ravel(),
        probe_waiting=probe_waiting.ravel(),
    )
    if errand.predict.shape != (count,):
        raise ValueError(f"predict needs one value for each of the {count} jobs")
    derived = {
        "shared": setup.capacity.shared,
        "gated": len(dependencies.first_before) > 0,
        "by_job": setup.capacity.holdings > 0 or setup.scheduler.by_job is not None,
    }
    derived["by_job"] |= derived["gated"]
    # Python is slow to reach the fields of a record, so it is built last, in one step.
    record = np.array([tuple((vars(rules) | derived).values())], state.RULES)[0]
    shared = dict(  # noqa: C408
        scheduler=setup.scheduler.tables,
        capacity=setup.capacity.tables,
        rules=record,
        jobs=jobs,
        dependencies=dependencies,
        queues=setup.queues,
        history=history,
        scratch=_scratch(count, rules.queues),
        records=records,
        errand=errand,
        present=present,
    )
    maker = _WorldMaker(setup, count, derived["by_job"], shared)
    real = predicted = informed = bookmark = maker.world(True, jobs.work)
    if present.draws:
        informed = maker.world(True, np.empty(count))
    elif predict is not None:
        informed, bookmark = maker.world(False, jobs.work), maker.world(False, jobs.work)
        if on_estimates and not rules.predicts_on_truth:
            predicted = maker.world(False, jobs.predicted)
    worlds = borrow(real, predicted, informed, bookmark)
    native = partial(setup.scheduler.entry.load(*worlds), *worlds)
    if effort_limit <= _BRIEF_EFFORT:
        native()
        stop.check()
    else:
        run_interruptibly(native, stop)
    return Playback(jobs, records, probe_gpus, probe_waiting)


def play_futures(
    setup: Setup,
    jobs: Jobs,
    arrived: int,
    *,
    done: Floats,
    debt: Floats,
    held: Floats,
    totals: Floats,
    awaited: slice | Flags | Ints,
    until: Milestone | Literal["decision"],
    dependencies: Dependencies = NO_DEPENDENCIES,
    effort_limit: int = NO_EFFORT_LIMIT,
) -> Outset:
    """Play on from a state in which the first jobs have arrived, once for each row of `totals`."""
    if not (totals >= 0).all():
        raise ValueError("a job's work cannot be negative or NaN")
    totals = np.minimum(totals, jobs.limit, order="C")
    # Most are over at once. Only the others are played again, where Ctrl-C can end them.
    for limit in sorted({min(effort_limit, _BRIEF_EFFORT), effort_limit}):
        start, finish = np.full((2, totals.size), np.inf)
        present = Outset(
            len(totals),
            int(arrived),
            np.array(done, np.float64),
            np.array(debt, np.float64),
            np.array(held, np.float64),
            until == "decision",
            totals.ravel(),
            np.zeros(len(jobs.submit)),
            start,
            finish,
        )
        playback = play(
            setup,
            jobs,
            awaited=awaited,
            awaits_starts=until == "start",
            dependencies=dependencies,
            effort_limit=limit,
            present=present,
        )
        if playback.records.tally["effort"] < limit:
            break
    return present


def _job_log(count: int) -> JobLog:
    return JobLog(
        start=np.full(count, np.inf),
        finish=np.full(count, np.inf),
        predicted=np.full(count, np.nan),
        informed=np.full(count, np.nan),
        preemptions=np.zeros(count, np.int64),
        wasted=np.zeros(count),
        tally=np.zeros(1, state.TALLY)[0],
    )


def _scratch(count: int, queues: int) -> Scratch:
    return Scratch(
        job=np.empty(count, np.int64),
        key=np.empty(count),
        chosen=np.empty(count, np.int64),
        wanted=np.zeros(count),
        first_term=np.empty(count),
        second_term=np.empty(count),
        cursor=np.empty(queues, np.int64),
        queue_gpus=np.empty(queues),
        queue_jobs=np.empty(queues, np.int64),
    )


class _WorldMaker:
    """Makes empty clusters. Pages that are never touched cost no memory."""

    def __init__(self, setup: Setup, count: int, by_job: bool, shared: dict[str, Any]) -> None:
        self._setup, self._count, self._shared = setup, count, shared
        self._tracked = count if by_job else 0
        queues = setup.rules.queues
        clock = np.zeros(1, state.CLOCK)
        clock["alarm"], clock["far_job"] = np.inf, state.NO_JOB
        queue = np.zeros(queues, state.QUEUE)
        # Any queue may get every job.
        queue["first"] = queue["last"] = np.arange(queues) * count
        queue["partial"] = state.NO_JOB
        cap_sums = np.zeros(queues * setup.rules.levels)
        self._parts = [clock, queue, cap_sums, *setup.scheduler.own, *setup.capacity.occupancy]
        self._block = b"".join(part.tobytes().ljust(_aligned(part), b"\0") for part in self._parts)

    def world(self, real: bool, truth: Floats) -> World:
        count, scheduler, capacity = self._count, self._setup.scheduler, self._setup.capacity
        block = np.frombuffer(self._block, np.uint8).copy()
        clock, queue, cap_sums, *others = _views(block, self._parts)
        return World(
            real=real,
            truth=truth,
            block=block,
            block_size=len(block),
            clock=clock[0],
            queue=queue,
            cap_sums=cap_sums,
            own=scheduler.own._make(others[: len(scheduler.own)]),
            occupancy=capacity.occupancy._make(others[len(scheduler.own) :]),
            line=np.empty(len(queue) * count, np.int32),
            progress=np.zeros(count, state.PROGRESS),
            paused=np.empty(count, np.int32),
            running=np.empty(count, np.int32),
            held=np.empty(count),
            end=np.full(count + SCAN_BLOCK, np.inf),
            due=np.zeros(count),
            releases=np.empty(self._tracked, state.RELEASE),
            holdings=np.empty(capacity.holdings, state.HOLDING),
            held_beside=np.empty(capacity.holdings * capacity.shared, state.BESIDE),
            blockers=np.zeros(self._tracked, np.int32),
            by_job=np.zeros(self._tracked, scheduler.by_job or _UNUSED),
            listed=np.empty(self._tracked * scheduler.lists_of_a_job, scheduler.listed or _UNUSED),
            **self._shared,
        )


def _aligned(part: Array) -> int:
    return -(-part.nbytes // 8) * 8


def _views(block: Array, parts: Iterable[Array]) -> list[Array]:
    views, offset = [], 0
    for part in parts:
        views.append(np.frombuffer(block, part.dtype, len(part), offset))
        offset += _aligned(part)
    return views
