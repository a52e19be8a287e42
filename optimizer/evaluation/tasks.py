"""Measuring one policy on both parts of a workload."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from queuetune.base.errors import TooSlowError
from queuetune.optimizer.evaluation.budget import measuring_overhead
from queuetune.optimizer.findings import Baseline
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.measuring import (
    EFFORT_PER_SECOND,
    predict_affordably,
    run_within,
)
from queuetune.simulator.experiments.sampling import Predicted
from queuetune.simulator.kernels.rules import is_wfq
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.simulator import Simulator


@dataclass(frozen=True)
class Measured:
    config: Config
    evaluation: Evaluation
    holdout: Evaluation | None
    effort: int
    exact_effort: float
    """What predicting every searched job takes, or would take."""
    seconds: float
    plain_effort: int = 0
    """In the search: what a run takes with no predictions."""


@dataclass(frozen=True)
class Measure:
    """Figures with intervals: exact if that takes about `effort` or less, else from a sample."""

    config: Config
    objectives: Sequence[str]
    effort: int
    exact: bool = False
    """Predict all of the searched jobs, which the search found affordable."""

    def __call__(self, split: Split) -> Measured:
        began, parts = time.monotonic(), split.parts
        predicted = [self._predict(part, split) for part in parts]
        evaluations = [
            part.measure(own.run, self.objectives, intervals=True)
            for part, own in zip(parts, predicted, strict=True)
        ]
        return Measured(
            config=self.config,
            evaluation=evaluations[0],
            holdout=evaluations[1] if split.holdout else None,
            effort=sum(own.effort for own in predicted) + sum(map(measuring_overhead, parts)),
            exact_effort=predicted[0].exact_effort,
            seconds=time.monotonic() - began,
        )

    def _predict(self, part: Simulator, split: Split) -> Predicted:
        if self.exact and part is split.search:
            run = part.run(self.config)
            return Predicted(run, run.effort, run.effort)
        return run_within(part, self.config, self.effort / len(split.parts) / EFFORT_PER_SECOND)


@dataclass(frozen=True)
class MeasureBaseline:
    """Gives None for a baseline that is too slow to simulate even without predictions."""

    name: str
    objectives: Sequence[str]
    run_effort: int
    prediction_effort: int

    def __call__(self, split: Split) -> Baseline | None:
        parts = split.parts
        try:
            evaluations = [self._evaluate(part, len(parts)) for part in parts]
        except TooSlowError:
            return None
        holdout = evaluations[1] if split.holdout else None
        return Baseline(name=self.name, evaluation=evaluations[0], holdout=holdout)

    def _evaluate(self, part: Simulator, parts: int) -> Evaluation:
        # What a cluster runs today is worth any wait. The other baselines only set the scene.
        needed = is_wfq(self.name) or self.name == TODAY
        plain = part.run(self.name, False, *([] if needed else [self.run_effort // parts]))
        run = predict_affordably(part, plain, self.prediction_effort / parts / EFFORT_PER_SECOND)
        return part.measure(run, self.objectives, intervals=True)


def measure_trust(split: Split) -> Trust:
    return check_trust(split.whole, split.search.settings)
