"""Spending predictions only on candidates that may reach the front.

A run without predictions costs a tenth of a full one, or far less under a deep backlog. It gives
most objectives exactly, and a good guess at how a child's prediction error differs from its
parent's.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.optimizer.evaluation.budget import prediction_effort
from queuetune.optimizer.evaluation.tasks import Measured
from queuetune.optimizer.options import judges_estimates
from queuetune.optimizer.pareto import added_hypervolume, lead, scaled
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import per_job, summarise
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.overtaking import guessed_errors
from queuetune.simulator.experiments.sampling import predict_within
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_NEAR = 0.03
"""A candidate that seems this little behind the front may yet be on it."""
_MOST_UNDERGUESSED = 1.5
_STABILITY_CHECKS = 3


@dataclass(frozen=True)
class _Prospect:
    run: Run
    merit: float
    """The hypervolume that it seems to add or, if none, its negative lead."""


@dataclass(frozen=True)
class _Parent:
    run: Run
    guess: Floats
    costs: Floats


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

    def __call__(self, split: Split) -> Measured:
        began, simulator = time.monotonic(), split.search
        best, effort = self._choose(simulator)
        allowed = prediction_effort(best.run.effort, best.merit > -_NEAR, self.most_effort)
        predicted = predict_within(
            simulator,
            best.run,
            allowed,
            (0, self.seed),
            on_estimates=judges_estimates(self.objectives),
        )
        assert isinstance(best.run.policy, Config)
        return Measured(
            config=best.run.policy,
            evaluation=simulator.measure(predicted.run, self.objectives),
            holdout=None,
            effort=effort + predicted.effort,
            exact_effort=predicted.exact_effort,
            seconds=time.monotonic() - began,
            plain_effort=best.run.effort,
        )

    def _choose(self, simulator: Simulator) -> tuple[_Prospect, int]:
        """The best candidate that is stable, and the effort spent on finding it."""
        parent, effort = None, 0
        if self.parent:
            run = simulator.run(self.parent[0], False)
            parent, effort = _Parent(run, self._guess(simulator, run), self.parent[1]), run.effort
        best: list[_Prospect] = []
        for config in self.candidates:
            run = simulator.run(config, False)
            best.append(_Prospect(run, self._merit(simulator, run, parent)))
            best = sorted(best, key=lambda prospect: -prospect.merit)[:_STABILITY_CHECKS]
            effort += run.effort
            if effort > 2 * self.most_effort:
                break
        stable = (prospect for prospect in best if simulator.verdict(prospect.run).feasible)
        return next(stable, best[0]) if len(best) > 1 else best[0], effort

    def _merit(self, simulator: Simulator, run: Run, parent: _Parent | None) -> float:
        if parent and np.array_equal(run.finish, parent.run.finish):
            # The same schedule is news only if it needs fewer queues.
            return np.inf if len(run.queue_names) < len(parent.run.queue_names) else -np.inf
        point = self._guess(simulator, run)
        if not np.isfinite(point).all():
            return -np.inf
        if not len(self.rivals):
            return float(np.exp(-point.sum()))
        point = self._corrected(point, parent) if parent else point
        margin = lead(point, self.rivals)
        return margin if margin <= 0 else added_hypervolume(point, self.rivals)

    def _guess(self, simulator: Simulator, run: Run) -> Floats:
        """The run's costs, with guesses in place of prediction errors."""
        if np.isinf(run.finish[run.scored]).any():
            return np.full(len(self.objectives), np.inf)
        metrics = [Metric.parse(name) for name in self.objectives]
        whole_run = any(metric.measure is None for metric in metrics)
        figures = dict(simulator.measure(run).metrics) if whole_run else {}
        for metric in metrics:
            if metric.measure is None:
                if metric.quantity.needs_predictions:
                    figures[metric.name] = 1.0  # No guess exists, so all candidates get the same.
                continue
            if metric.quantity.needs_predictions:
                values = guessed_errors(run, simulator.settings)
            else:
                values = per_job(run, metric.base)[run.scored]
            figures[metric.name] = _summary(values, metric.measure)
        return scaled(figures, self.objectives)

    def _corrected(self, guess: Floats, parent: _Parent) -> Floats:
        """Move the parent's measured errors by as much as the guesses differ."""
        point = guess.copy()
        for axis, name in enumerate(self.objectives):
            metric = Metric.parse(name)
            if metric.quantity.needs_predictions and metric.measure is None:
                point[axis] = parent.costs[axis]
            elif metric.quantity.needs_predictions:
                child, guessed, measured = np.exp(
                    [x[axis] for x in (guess, parent.guess, parent.costs)]
                )
                # Error beyond this comes from wrong estimates, which queues do not scale.
                gain = min(measured / guessed, _MOST_UNDERGUESSED)
                point[axis] = np.log(max(measured + gain * (child - guessed), 1.0))
        return point


def _summary(values: Floats, measure: str) -> float:
    if measure == "avg":
        return float(values.mean())
    return summarise(values, np.ones(len(values)), [measure])[measure]
