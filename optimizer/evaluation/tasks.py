"""Measuring one policy on both parts of a workload."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from queuetune.base.errors import TooSlowError
from queuetune.optimizer.evaluation.budget import measuring_overhead
from queuetune.optimizer.findings import Baseline
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.sampling import Predicted, predict_within
from queuetune.simulator.kernels.rules import is_wfq
from queuetune.simulator.model.config import Config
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


@dataclass(frozen=True)
class Measure:
    """Figures with intervals: exact if that takes about `effort` or less, else from a sample."""

    config: Config
    objectives: Sequence[str]
    effort: int
    exact: bool = False
    """Predict all of the searched jobs, whatever it takes."""

    def __call__(self, split: Split) -> Measured:
        began, parts = time.monotonic(), _parts(split)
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
        plain = part.run(self.config, False)
        # The search chose points that were lucky on its sample, so this one must differ.
        return predict_within(part, plain, self.effort / len(_parts(split)), seed=(1,))


@dataclass(frozen=True)
class MeasureBaseline:
    """Gives None for a baseline that is too slow to simulate even without predictions."""

    name: str
    objectives: Sequence[str]
    run_effort: int
    prediction_effort: int

    def __call__(self, split: Split) -> Baseline | None:
        parts = _parts(split)
        try:
            evaluations = [self._evaluate(part, len(parts)) for part in parts]
        except TooSlowError:
            return None
        holdout = evaluations[1] if split.holdout else None
        return Baseline(name=self.name, evaluation=evaluations[0], holdout=holdout)

    def _evaluate(self, part: Simulator, parts: int) -> Evaluation:
        effort = self.prediction_effort // parts
        if is_wfq(self.name):
            run = predict_within(part, part.run(self.name, False), effort, seed=(1,)).run
        elif (run := part.run(self.name, False, self.run_effort // parts)).effort < effort:
            run = part.run_within(self.name, effort)
        return part.measure(run, self.objectives, intervals=True)


def measure(
    split: Split, config: Config, objectives: Sequence[str]
) -> tuple[Evaluation, Evaluation | None]:
    """A configuration's exact figures on the searched and the held-out jobs."""
    searched = split.search.evaluate(config, metrics=objectives, intervals=True)
    if split.holdout is None:
        return searched, None
    return searched, split.holdout.evaluate(config, metrics=objectives, intervals=True)


def _parts(split: Split) -> list[Simulator]:
    return [split.search, split.holdout] if split.holdout else [split.search]
