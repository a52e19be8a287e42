"""Copies of a history that differ by a hair, to tell what a policy does from its luck.

A queue is chaotic. With each run time cut by under 1%, a mean wait moves by a tenth, and some
user's by a factor of three. So no figure of one replay says that a policy is better.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

REPLICAS = 8
_MOST_CUT = 0.01


def replica_of(jobs: Workload, seed: int) -> Workload:
    """Run times are only ever cut, so that no job passes a limit that it kept."""
    kept = 1 - _MOST_CUT * np.random.default_rng([seed, 1]).random(len(jobs))
    return replace(jobs, duration=jobs.duration * kept, work=jobs.work * kept)


def affordable_replicas(plain: Run) -> int:
    """Fewer where a run with no predictions takes seconds. Intervals widen to match."""
    return int(np.clip(2 * budgets.THOROUGH // max(plain.effort, 1), 2, REPLICAS))


class Replicas:
    """One simulator for each seed. Policies that are compared run on the same ones."""

    def __init__(self, original: Simulator, seeds: Iterable[int] = range(REPLICAS)) -> None:
        self.original = original
        self._simulators = {
            seed: original.with_run_times(replica_of(original.workload, seed)) for seed in seeds
        }
        self.simulators = list(self._simulators.values())

    def run(self, policy: Policy, budget: int | None = None) -> list[Run]:
        """The replicas share `budget` for predictions, each with a sample of its own."""

        def run_one(seed: int) -> Run:
            simulator, count = self._simulators[seed], len(self._simulators)
            if budget is None:
                return simulator.run(policy, False)
            return run_within(simulator, policy, budget / count, seed=(2, seed)).run

        return on_all_cores(run_one, self._simulators)


def mean_figures(evaluations: Sequence[Evaluation]) -> dict[str, float]:
    """Over the replicas, of the metrics that each of them has."""
    names = set.intersection(*(set(each.metrics) for each in evaluations))
    return {name: fmean(each.metrics[name] for each in evaluations) for name in names}
