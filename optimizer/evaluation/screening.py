"""Spending predictions only on candidates that may reach the front.

A run without predictions costs a tenth of a full one, or far less under a deep backlog. It gives
most objectives exactly, and a good guess at how a child's prediction error differs from its
parent's.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.optimizer.evaluation.budget import prediction_effort
from queuetune.optimizer.evaluation.sketches import Sketch, sketch
from queuetune.optimizer.options import judges_estimates
from queuetune.optimizer.pareto import added_hypervolume, lead
from queuetune.optimizer.parts import size_of
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.experiments.budgets import measuring_overhead
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_NEAR = 0.01
"""A candidate that seems this little behind the front may yet be on it."""
# Where run times are wrong, error beyond the guess mostly comes from that. Queues do not scale it.
_MOST_GAIN_ON_ESTIMATES = 1.5
# In percent. They keep the ratio of two errors steady where both are next to nothing.
_MEASURED_FLOOR, _GUESSED_FLOOR = 0.2, 0.05
_STABILITY_CHECKS = 3


@dataclass(frozen=True)
class Screened:
    config: Config
    evaluation: Evaluation
    effort: int
    seconds: float
    exact_effort: float
    """What predicting every searched job takes, or would take."""
    plain_effort: int
    """What a run takes with no predictions."""
    promising: bool
    """Whether it seemed to be on the front, or near it."""


@dataclass(frozen=True, eq=False)
class Screen:
    """Pick the most promising candidate and evaluate it: closely only if it may reach the front."""

    candidates: tuple[Config, ...]
    parent: tuple[Config, Floats] | None
    """A point that the candidates resemble, and its costs."""
    rivals: Floats
    """The costs of the front."""
    objectives: Sequence[str]
    most_effort: int
    seed: int

    def __call__(self, split: Split) -> Screened:
        began, simulator = time.monotonic(), split.search
        of_parent = self.parent and sketch(simulator, self.parent[0], self.objectives)
        # A sketch that was kept is charged like a new one, so that keeping it steers nothing.
        effort, saved = (of_parent.effort, of_parent.saved_seconds) if of_parent else (0, 0.0)
        best: list[tuple[float, Sketch]] = []
        for config in self.candidates:
            drawn = sketch(simulator, config, self.objectives)
            effort, saved = effort + drawn.effort, saved + drawn.saved_seconds
            best.append((self._merit(simulator, drawn, of_parent), drawn))
            best = sorted(best, key=lambda each: -each[0])[:_STABILITY_CHECKS]
            if effort > 2 * self.most_effort:
                break
        merit, plain = _first_stable(simulator, best)
        made, _ = self.evaluate(simulator, plain, merit)
        return replace(made, effort=made.effort + effort, seconds=time.monotonic() - began + saved)

    def evaluate(
        self, simulator: Simulator, plain: Run, merit: float | None = None
    ) -> tuple[Screened, Run]:
        """From a run without predictions, whose effort is left out. It may be a replica's."""
        assert isinstance(plain.policy, Config)
        began = time.monotonic()
        if merit is None:
            merit = self._merit(simulator, Sketch.of(simulator, plain, self.objectives), None)
        promising = bool(merit > -_NEAR)
        budget = prediction_effort(simulator.settings, plain.effort, promising=promising)
        # Points that are lucky on this sample get chosen, so later measurements use another seed.
        predicted = run_within(
            simulator,
            plain,
            min(budget, self.most_effort),
            seed=(0, self.seed),
            on_estimates=judges_estimates(self.objectives),
        )
        made = Screened(
            config=plain.policy,
            evaluation=simulator.measure(predicted.run, self.objectives),
            effort=predicted.effort + measuring_overhead(len(simulator.workload)),
            seconds=time.monotonic() - began,
            exact_effort=predicted.exact_effort,
            plain_effort=plain.effort,
            promising=promising,
        )
        return made, predicted.run

    def _merit(self, simulator: Simulator, drawn: Sketch, of_parent: Sketch | None) -> float:
        """The hypervolume that it seems to add or, if none, its negative lead."""
        point = drawn.costs
        if not np.isfinite(point).all():
            return -np.inf
        if self.parent and of_parent:
            if drawn.schedule == of_parent.schedule:
                # The same schedule is news only if it takes a smaller change.
                return np.inf if size_of(drawn.config) < size_of(self.parent[0]) else -np.inf
            on_truth = simulator.settings.predict_on == "exact"
            point = self._corrected(point, of_parent.costs, self.parent[1], on_truth)
        if not len(self.rivals):
            return float(np.exp(-point.sum()))
        margin = lead(point, self.rivals)
        return margin if margin <= 0 else added_hypervolume(point, self.rivals)

    def _corrected(
        self, guess: Floats, guessed: Floats, measured: Floats, on_truth: bool
    ) -> Floats:
        """Move the parent's measured errors by as much as the guesses differ, to scale."""
        point = guess.copy()
        for axis, name in enumerate(self.objectives):
            metric = Metric.parse(name)
            if metric.quantity.needs_predictions and metric.measure is None:
                point[axis] = measured[axis]
            elif metric.quantity.needs_predictions:
                own, parents, error = np.expm1([guess[axis], guessed[axis], measured[axis]])
                gain = (error + _MEASURED_FLOOR) / (parents + _GUESSED_FLOOR)
                if not on_truth and judges_estimates([name]):
                    gain = min(gain, _MOST_GAIN_ON_ESTIMATES)
                point[axis] = np.log1p(max(error + gain * (own - parents), 0.0))
        return point


def _first_stable(simulator: Simulator, best: list[tuple[float, Sketch]]) -> tuple[float, Run]:
    """Its merit and run; or those of the first, if none is stable."""
    tried = []
    for merit, drawn in best:
        tried.append((merit, run := drawn.run or simulator.run(drawn.config, False)))
        if len(best) == 1 or simulator.verdict(run).feasible:
            return tried[-1]
    return tried[0]
