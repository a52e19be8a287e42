"""The simulator's own decisions and predictions, from the state of a live pool of GPUs."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from queuetune.base.arrays import Floats, Ints, Texts
from queuetune.simulator.kernels.memory import (
    NO_EFFORT_LIMIT,
    Milestone,
    job_table,
    play_futures,
    with_columns,
)
from queuetune.simulator.kernels.rules import Rulebook
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.kinds import Kinds
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.speedups import Speedups


@dataclass(frozen=True)
class Snapshot:
    """The unfinished jobs in arrival order.

    Amounts of work are seconds on one GPU in elastic mode, and at full width in gang mode.
    """

    now: float
    gpus: Floats
    model: Texts
    queue: Ints
    estimate: Floats
    """The whole work, as the scheduler expects it."""
    forecast: Floats
    """The whole work, as predictions expect it."""
    done: Floats
    """Useful work up to `now`."""
    debt: Floats
    """Restart work still owed."""
    held: Floats
    release: Floats
    """A job whose release is after `now` arrives only then. Such jobs may be in any order."""
    speedups: Speedups = field(default_factory=Speedups)
    limit: Floats | None = None
    """The work at which the job reaches its time limit; NaN if it has none."""


def allocate(snapshot: Snapshot, config: Config, settings: Settings) -> Floats:
    """The GPUs that each job holds after one decision."""
    return _play(snapshot, config, settings, snapshot.forecast, None, "decision")[0]


def predict(
    snapshot: Snapshot, config: Config, settings: Settings, job: int | None = None
) -> tuple[Floats, Floats]:
    """When each job will next hold GPUs, and when it will finish, if nothing else arrives.

    Given a `job`, the future is played only until that one ends. What lies beyond is infinite.
    """
    awaited = None if job is None else np.array([job])
    start, finish = predict_draws(snapshot, config, settings, snapshot.forecast, awaited)
    return start[0], finish[0]


def predict_draws(
    snapshot: Snapshot,
    config: Config,
    settings: Settings,
    totals: Floats,
    awaited: Ints | None = None,
    until: Milestone = "finish",
    effort_limit: int = NO_EFFORT_LIMIT,
) -> tuple[Floats, Floats]:
    """The same for each row of `totals`, which holds every job's whole work.

    A future ends when the `awaited` jobs have reached `until`, or at the effort limit.
    """
    return _play(snapshot, config, settings, totals, awaited, until, effort_limit)[1:]


def _play(
    snapshot: Snapshot,
    config: Config,
    settings: Settings,
    totals: Floats,
    awaited: Ints | None,
    until: Milestone | Literal["decision"],
    effort_limit: int = NO_EFFORT_LIMIT,
) -> tuple[Floats, Floats, Floats]:
    count, totals = len(snapshot.gpus), np.atleast_2d(np.asarray(totals, float))
    held, (start, finish) = np.zeros(count), np.zeros((2, len(totals), count))
    if start.size == 0:
        return held, start, finish
    delay = np.maximum(np.asarray(snapshot.release, float) - snapshot.now, 0)
    order = np.argsort(delay, kind="stable")
    gpus, estimate, done, debt, holding = (
        np.asarray(getattr(snapshot, name), float)[order]
        for name in ("gpus", "estimate", "done", "debt", "held")
    )
    queue, totals = np.asarray(snapshot.queue, np.int32)[order], totals[:, order]
    if not (queue.min() >= 0 and queue.max() < len(config.queues)):
        raise ValueError("a job's queue is not in the configuration")
    if not np.isfinite(gpus + estimate + totals + done + debt + holding).all():
        raise ValueError("a snapshot holds only finite amounts")
    models = np.asarray(snapshot.model, object)[order]
    kinds = Kinds(gpus, models, snapshot.speedups)
    speedup = snapshot.speedups.at(models, gpus)
    jobs = job_table(
        kinds,
        submit=delay[order],
        full_rate=np.ones(count) if settings.mode == "gang" else speedup,
        scaling=speedup / gpus,
        work=totals[0],
    )
    jobs = with_columns(jobs, estimate=estimate, queue=queue)
    if snapshot.limit is not None:
        jobs = with_columns(jobs, limit=np.nan_to_num(snapshot.limit[order], nan=np.inf))
    pool = settings.replace(site=None) if settings.site else settings
    present = play_futures(
        Rulebook(pool, kinds).prepare(config)(jobs, None),
        jobs,
        int(np.count_nonzero(delay == 0)),
        done=done,
        debt=debt,
        held=holding,
        totals=totals,
        awaited=slice(None) if awaited is None else np.isin(order, awaited),
        until=until,
        effort_limit=effort_limit,
    )
    held[order] = present.decided
    start[:, order] = present.start.reshape(totals.shape) + snapshot.now
    finish[:, order] = present.finish.reshape(totals.shape) + snapshot.now
    return held, start, finish
