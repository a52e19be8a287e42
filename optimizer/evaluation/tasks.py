"""Measuring one policy on both parts of a workload."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from queuetune.base.errors import TooSlowError
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.budgets import measuring_overhead
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.kernels.memory import NO_EFFORT_LIMIT
from queuetune.simulator.kernels.rules import Policy


@dataclass(frozen=True)
class Measured:
    evaluation: Evaluation
    holdout: Evaluation | None
    effort: int


@dataclass(frozen=True)
class Measure:
    """Figures with intervals. The parts share `budget`, and `give_up_at`, as in `run_within`."""

    policy: Policy
    objectives: Sequence[str]
    budget: int
    give_up_at: int = NO_EFFORT_LIMIT
    exact: bool = False
    """Predict all of the searched jobs, which the search found affordable."""
    likely_effort: float = math.inf
    """Of predicting all jobs of all parts, going by similar policies."""

    def __call__(self, split: Split) -> Measured:
        count, evaluations, effort = len(split.parts), [], 0
        for part in split.parts:
            if self.exact and part is split.search:
                run = part.run(self.policy)
                effort += run.effort
            else:
                made = run_within(
                    part,
                    self.policy,
                    self.budget / count,
                    give_up_at=self.give_up_at // count,
                    likely_effort=self.likely_effort / count,
                )
                run, effort = made.run, effort + made.effort
            effort += measuring_overhead(len(part.workload))
            evaluations.append(part.measure(run, self.objectives, intervals=True))
        return Measured(evaluations[0], evaluations[1] if split.holdout else None, effort)

    def unless_too_slow(self, split: Split) -> Measured | None:
        try:
            return self(split)
        except TooSlowError:
            return None


def measure_trust(split: Split) -> Trust:
    return check_trust(split.whole, split.search.settings)
