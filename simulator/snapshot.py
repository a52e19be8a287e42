"""The simulator's own decisions and predictions, from the state of a live cluster."""

from dataclasses import dataclass, field

import numpy as np

from queuetune.base.arrays import Floats, Ints, Texts
from queuetune.simulator.estimates.assumptions import OVERDUE_REMAINDER
from queuetune.simulator.kernels import memory as worlds
from queuetune.simulator.kernels import state as layout
from queuetune.simulator.kernels.rules import kernel_rules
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
    """The whole work, as the scheduler believes it."""
    forecast: Floats
    """The whole work, as predictions believe it."""
    done: Floats
    """Useful work up to `now`."""
    debt: Floats
    """Restart work still owed."""
    held: Floats
    release: Floats
    """A job whose release is after `now` arrives only then. Such jobs may be in any order."""
    speedups: Speedups = field(default_factory=Speedups)


def allocate(snapshot: Snapshot, config: Config, settings: Settings) -> Floats:
    """The GPUs that each job holds after one decision."""
    return _play(snapshot, config, settings, None, decide_only=True)[0]


def predict(
    snapshot: Snapshot, config: Config, settings: Settings, job: int | None = None
) -> tuple[Floats, Floats]:
    """When each job will next hold GPUs, and when it will finish, if nothing else arrives.

    Given a `job`, the future is played only until that one ends. What lies beyond is infinite.
    """
    return _play(snapshot, config, settings, job, decide_only=False)[1:]


def _play(
    snapshot: Snapshot, config: Config, settings: Settings, job: int | None, *, decide_only: bool
) -> tuple[Floats, Floats, Floats]:
    count = len(snapshot.gpus)
    held, start, finish = np.zeros((3, count))
    if count == 0:
        return held, start, finish
    delay = np.maximum(np.asarray(snapshot.release, float) - snapshot.now, 0)
    order = np.argsort(delay, kind="stable")
    gpus, estimate, forecast, done, debt, holding = (
        np.asarray(getattr(snapshot, name), float)[order]
        for name in ("gpus", "estimate", "forecast", "done", "debt", "held")
    )
    queue = np.asarray(snapshot.queue, np.int32)[order]
    if not (queue.min() >= 0 and queue.max() < len(config.queues)):
        raise ValueError("a job's queue is not in the configuration")
    if not np.isfinite(gpus + estimate + forecast + done + debt + holding).all():
        raise ValueError("a snapshot holds only finite amounts")
    models = np.asarray(snapshot.model, object)[order]
    kinds = Kinds(gpus, models, snapshot.speedups)
    speedup = snapshot.speedups.at(models, gpus)
    jobs = worlds.job_table(
        kinds,
        submit=delay[order],
        full_rate=np.ones(count) if settings.mode == "gang" else speedup,
        scaling=speedup / gpus,
        work=np.where(done < forecast, forecast, done * (1 + OVERDUE_REMAINDER)),
        estimate=estimate,
        forecast=forecast,
    )._replace(queue=queue)
    awaited = 0 if job is None else int(np.flatnonzero(order == job)[0])
    present = int(np.count_nonzero(delay == 0))
    records = worlds.play(
        *kernel_rules(config, settings, kinds),
        jobs,
        worlds.no_history(),
        scored=slice(awaited, count if job is None else awaited + 1),
        resume=layout.Resume(present, done, debt, holding, decide_only),
    ).records
    held[order[:present]] = holding[:present]
    start[order], finish[order] = records.start + snapshot.now, records.finish + snapshot.now
    return held, start, finish
