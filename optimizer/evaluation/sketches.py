"""What a run without predictions tells of a configuration, kept for when it comes up again.

Most children of one parent are also children of its neighbours. A sketch is a pure function of
its configuration, so keeping it saves time and changes no result.
"""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self
from weakref import ref

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.optimizer.pareto import scaled
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import JobValues, job_values
from queuetune.simulator.experiments.budgets import running_overhead
from queuetune.simulator.experiments.overtaking import guessed_errors
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_MOST_KEPT = 4_000


@dataclass(frozen=True)
class Sketch:
    config: Config
    costs: Floats
    """With guesses in place of prediction errors."""
    schedule: int
    """A checksum of the finish times."""
    effort: int
    run: Run | None
    """None if the sketch was kept, which saved `saved_seconds`."""
    saved_seconds: float = 0.0

    @classmethod
    def of(cls, simulator: Simulator, run: Run, objectives: Sequence[str]) -> Self:
        assert isinstance(run.policy, Config)
        costs = _guessed_costs(simulator, run, objectives)
        effort = run.effort + running_overhead(len(run.workload))
        return cls(run.policy, costs, zlib.crc32(run.finish.data), effort, run)


@lru_cache(maxsize=_MOST_KEPT)
def _kept(simulator: ref[Simulator], config: Config, objectives: tuple[str, ...]) -> list[Sketch]:
    """Empty until the sketch is made. It holds neither the run nor the simulator in memory."""
    return []


def sketch(simulator: Simulator, config: Config, objectives: Sequence[str]) -> Sketch:
    if kept := _kept(ref(simulator), config, tuple(objectives)):
        return kept[0]
    began = time.monotonic()
    made = Sketch.of(simulator, simulator.run(config, False), objectives)
    kept.append(replace(made, run=None, saved_seconds=time.monotonic() - began))
    return made


def _guessed_costs(simulator: Simulator, run: Run, objectives: Sequence[str]) -> Floats:
    if np.isinf(run.finish[run.scored]).any():
        return np.full(len(objectives), np.inf)
    metrics = [Metric.parse(name) for name in objectives]
    whole_run = any(metric.measure is None for metric in metrics)
    figures = dict(simulator.measure(run).metrics) if whole_run else {}
    for metric in metrics:
        if metric.measure is None:
            if metric.quantity.needs_predictions:
                figures[metric.name] = 1.0  # No guess exists, so all candidates get the same.
            continue
        if metric.quantity.needs_predictions:
            values = JobValues.whole(guessed_errors(run, simulator.settings))
        else:
            values = job_values(run, metric.base)
        figures[metric.name] = values.figure(metric.measure)
    return scaled(figures, objectives)
