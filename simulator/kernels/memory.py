"""Allocates the kernels' memory for one run, and calls them."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.simulator.kernels import loop as engine
from queuetune.simulator.kernels import state as layout
from queuetune.simulator.model.kinds import Kinds

NO_EFFORT_LIMIT = 2**62
_NOTHING = np.zeros(0)
_FROM_EMPTY = layout.Resume(0, _NOTHING, _NOTHING, _NOTHING, False)


def job_table(
    kinds: Kinds,
    *,
    submit: Floats,
    full_rate: Floats,
    scaling: Floats,
    work: Floats,
    estimate: Floats,
    forecast: Floats,
) -> layout.Jobs:
    """The arrays are copied, since a read-only or strided one would be compiled for anew."""
    columns = (submit, kinds.gpus[kinds.of_job], full_rate, scaling, work, estimate, forecast)
    submit, gpus, full_rate, scaling, work, estimate, forecast = (
        np.array(column, np.float64) for column in columns
    )
    return layout.Jobs(
        submit=submit,
        gpus=gpus,
        full_rate=full_rate,
        scaling=scaling,
        work=work,
        estimate=estimate,
        forecast=forecast,
        queue=np.full(len(submit), -1, np.int32),
        kind=kinds.of_job,
        curve=kinds.curve_start,
        speedups=kinds.table.ravel(),
        curve_points=kinds.points,
        crowd_sum=_NOTHING,
        crowd_samples=_NOTHING,
    )


def no_history() -> layout.History:
    nobody = np.zeros(0, np.int64)
    return layout.History(nobody, _NOTHING, _NOTHING, nobody, _NOTHING, nobody, 0)


@dataclass(frozen=True)
class Outcome:
    jobs: layout.Jobs
    """With the queues and estimates that jobs were given on arrival."""
    records: layout.Records
    probe_gpus: Floats
    probe_waiting: Floats


def play(
    rules: SimpleNamespace,
    queues: layout.Queues,
    jobs: layout.Jobs,
    history: layout.History,
    *,
    scored: slice,
    predict: Flags | None = None,
    effort_limit: int = NO_EFFORT_LIMIT,
    probe_times: Floats = _NOTHING,
    resume: layout.Resume = _FROM_EMPTY,
) -> Outcome:
    """Run until the scored jobs end. Of the arguments, only `resume.held` is changed."""
    count = len(jobs.submit)
    jobs = jobs._replace(
        estimate=jobs.estimate.copy(),
        forecast=jobs.forecast.copy(),
        queue=jobs.queue.copy(),
        crowd_sum=np.empty(count),
        crowd_samples=np.empty(count),
    )
    history = history._replace(
        latest=history.latest.copy(), previous=history.previous.copy(), counts=history.counts.copy()
    )
    records = _records(count)
    # Python is slow to reach the fields of a record, so it is built last, in one step.
    record = np.array([tuple(vars(rules).values())], layout.RULES)[0]
    shared = (record, jobs, queues, history, _scratch(count, rules.queues), records)
    real = believed = informed = bookmark = _world(True, jobs.work, *shared)
    if predict is not None:
        informed, bookmark = (_world(False, jobs.work, *shared) for _ in range(2))
        if not rules.forecast_is_true:
            believed = _world(False, jobs.forecast, *shared)
    probe_gpus, probe_waiting = np.zeros((2, len(probe_times), rules.queues))
    plan = layout.Plan(
        jobs=count,
        scored_from=int(scored.start),
        scored_to=int(scored.stop),
        predict=np.zeros(count, bool) if predict is None else predict,
        effort_limit=int(effort_limit),
        probes=len(probe_times),
        probe_times=probe_times,
        probe_gpus=probe_gpus.ravel(),
        probe_waiting=probe_waiting.ravel(),
    )
    engine.simulate(real, believed, informed, bookmark, plan, resume)
    return Outcome(jobs, records, probe_gpus, probe_waiting)


def _records(count: int) -> layout.Records:
    return layout.Records(
        start=np.full(count, np.inf),
        finish=np.full(count, np.inf),
        predicted=np.full(count, np.nan),
        informed=np.full(count, np.nan),
        preemptions=np.zeros(count, np.int64),
        wasted=np.zeros(count),
        tally=np.zeros(1, layout.TALLY)[0],
    )


def _scratch(count: int, queues: int) -> layout.Scratch:
    return layout.Scratch(
        job=np.empty(count, np.int64),
        key=np.empty(count),
        chosen=np.empty(count, np.int64),
        wanted=np.zeros(count),
        first_term=np.empty(count),
        second_term=np.empty(count),
        cursor=np.empty(queues, np.int64),
        queue_gpus=np.empty(queues),
        queue_jobs=np.empty(queues, np.int64),
        had_turn=np.zeros(queues, bool),
    )


def _world(
    real: bool,
    truth: Floats,
    rules: Any,
    jobs: layout.Jobs,
    queues: layout.Queues,
    history: layout.History,
    scratch: layout.Scratch,
    records: layout.Records,
) -> layout.World:
    count, lines, levels = len(truth), len(queues.weight), int(rules["levels"])
    clocks = np.zeros(1, layout.CLOCK)
    clocks["lease_end"] = np.inf
    queue = np.zeros(lines, layout.QUEUE)
    # Any queue may get every job. Pages that are never touched cost no memory.
    queue["first"] = queue["last"] = np.arange(lines) * count
    queue["partial"] = layout.NO_JOB
    return layout.World(
        real=real,
        truth=truth,
        clock=clocks[0],
        clocks=clocks,
        queue=queue,
        cap_sums=np.zeros(lines * levels),
        line=np.empty(lines * count, np.int32),
        progress=np.zeros(count, layout.PROGRESS),
        paused=np.empty(count, np.int32),
        running=np.empty(count, np.int32),
        held=np.empty(count),
        end=np.full(count + layout.SCAN_BLOCK, np.inf),
        due=np.zeros(count),
        rules=rules,
        jobs=jobs,
        queues=queues,
        history=history,
        scratch=scratch,
        records=records,
    )
