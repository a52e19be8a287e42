"""One policy on the same jobs, with more and more nodes."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.words import counted
from queuetune.optimizer.preferences.evidence import need_predictions
from queuetune.simulator.analysis.metric_names import SHORT_LIMIT, Metric
from queuetune.simulator.analysis.metrics import job_values
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.experiments.resizing import Growth
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

Progress = Callable[[str], None]
"""Is told what is being simulated."""
_STEPS = (0.05, 0.1, 0.25, 0.5)
# A team with a small quota gets only its part of each added node.
_TIMES_THE_PEAK, _TIMES_THE_PEAK_FOR_TEAMS = 2, 16


class Sizes:
    def __init__(
        self,
        jobs: Workload,
        growth: Growth,
        policy: Policy,
        metrics: Collection[str],
        *,
        short: float = SHORT_LIMIT,
        on_progress: Progress | None = None,
    ) -> None:
        self.jobs, self.growth, self.metrics = jobs, growth, metrics
        self._policy, self._short, self._on_progress = policy, short, on_progress
        self._budget = budgets.USUAL if need_predictions(metrics) else None
        steps: list[int] = []
        for part in _STEPS:
            steps.append(max(round(part * growth.today), max(steps, default=0) + 1))
        self.steps = [step for step in steps if step <= growth.most]
        """The usual numbers to add."""
        teams = growth.settings(0).cluster.scheduler != "slurm"
        peak = _peak_demand(jobs) / growth.settings(0).gpus
        times = max(peak, 2) * (_TIMES_THE_PEAK_FOR_TEAMS if teams else _TIMES_THE_PEAK)
        self.plenty = min(math.ceil(growth.today * times), growth.most)
        """So many that no job waits for room."""

    def replay(self, added: int, seeds: Iterable[int]) -> tuple[list[Run], dict[str, Floats]]:
        """The runs, and each metric's figure in each. It is NaN where it cannot be measured."""
        if self._on_progress:
            self._on_progress(f"Trying {counted(added, f'more {self.growth.unit}')}")
        return self.replay_on(self.growth.settings(added), seeds)

    def replay_on(
        self, settings: Settings, seeds: Iterable[int]
    ) -> tuple[list[Run], dict[str, Floats]]:
        replicas = Replicas(Simulator(self.jobs, settings), seeds)
        runs = replicas.run(self._policy, self._budget)

        def figure(run: Run, metric: Metric) -> float:
            if metric.measure is None:
                return replicas.original.measure(run).metrics.get(metric.name, math.nan)
            values = job_values(run, metric.base, self._short)
            return values.figure(metric.measure) if np.isfinite(values.values).all() else math.nan

        return runs, {
            name: np.array([figure(run, Metric.parse(name)) for run in runs])
            for name in self.metrics
        }

    def fewest(
        self,
        meets: Callable[[int], bool],
        first: Sequence[int],
        fails: int = -1,
        within: float = 0,
    ) -> int | None:
        """A number that `meets`, where one fewer, or the part `within` fewer, does not.

        It is above `fails`. Those in `first` are tried first, in order. None if not even plenty do.
        """
        for added in first:
            if meets(added):
                break
            fails = added
        else:
            if not meets(self.plenty):
                return None
            while not meets(added := min(2 * max(fails, 1), self.plenty)):
                fails = added
        while added - fails > max(within * added, 1):
            middle = (fails + added) // 2
            fails, added = (fails, middle) if meets(middle) else (middle, added)
        return added


def _peak_demand(jobs: Workload) -> float:
    """The most GPUs in use at once, if no job waited."""
    order = np.argsort(np.r_[jobs.submit_time, jobs.submit_time + jobs.duration], kind="stable")
    return float(np.cumsum(np.r_[jobs.gpus, -jobs.gpus][order]).max())
