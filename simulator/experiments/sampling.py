"""Predicting only some jobs, chosen so that the average error comes out nearly right.

A few jobs hold most of the error, and jobs behind a deep backlog cost the most to predict. So a
job's chance rises with its guessed error and falls with its cost, and its weight undoes that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.errors import TooSlowError
from queuetune.simulator.experiments.overtaking import guessed_errors
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_ENOUGH_PREDICTIONS = 50
"""A sample has this many, unless they would cost several times what is allowed."""
_FEWEST_PREDICTIONS = 12
# Of a run's effort for each job, what a prediction pays for each job that it sees finish.
# Neighbouring predictions share their work, which those of a sample cannot.
_SHARED_COST, _LONE_COST = 0.2, 0.4
_OVERRUN = 3


@dataclass(frozen=True)
class Predicted:
    run: Run
    effort: int
    """Spent on it, abandoned attempts included."""
    exact_effort: float
    """What predicting every job takes, or would take."""


def predict_within(
    simulator: Simulator,
    plain: Run,
    effort: float,
    seed: Sequence[int],
    *,
    on_estimates: bool = True,
) -> Predicted:
    """Repeat a run, with every prediction if that takes at most about twice `effort`.

    Otherwise predict a sample that takes about `effort`. Without `on_estimates`, only the
    predictions that give schederr are made.
    """
    if np.isinf(plain.finish[plain.scored]).any():
        return Predicted(plain, 0, plain.effort)
    # The run is paid for again, so saving much more than that on predictions gains nothing.
    effort = max(effort, plain.effort / 2)
    limit = plain.effort + int(2 * _OVERRUN * effort)
    costs = _prediction_costs(plain, simulator.settings.mode == "gang")
    # Predictions on estimates come on top of those on true run times, and share nothing.
    extra = _LONE_COST * (on_estimates and simulator.settings.predict_on != "exact")
    exact_effort, spent = plain.effort + (_SHARED_COST + extra) * float(costs.sum()), 0
    if exact_effort <= plain.effort + 2 * effort or len(costs) <= 2 * _ENOUGH_PREDICTIONS:
        try:
            run = simulator.run(plain.policy, True, limit, on_estimates=on_estimates)
            return Predicted(run, run.effort, run.effort)
        except TooSlowError:
            exact_effort, spent = 2 * limit, limit
    guesses, costs = guessed_errors(plain, simulator.settings), (_LONE_COST + extra) * costs
    weights = np.zeros(len(plain.workload))
    weights[plain.scored] = sample_weights(guesses, costs, effort, seed)
    try:
        run = simulator.run(plain.policy, weights, limit, on_estimates=on_estimates)
    except TooSlowError:
        # No prediction costs more than a whole run, so the smallest sample is bounded too.
        few = simulator.sample(
            max(int(np.count_nonzero(weights)) // _OVERRUN**2, _FEWEST_PREDICTIONS)
        )
        run, spent = simulator.run(plain.policy, few, on_estimates=on_estimates), spent + limit
    return Predicted(run, spent + run.effort, max(exact_effort, run.effort))


def sample_weights(guesses: Floats, costs: Floats, effort: float, seed: Sequence[int]) -> Floats:
    """How many jobs each stands for; 0 for one left out. The sample's costs add up to `effort`."""
    # The floor keeps jobs in the sample that go wrong for reasons the guess does not see.
    merit = (guesses + 0.5 * guesses.mean() + 0.5) / np.sqrt(costs)
    affordable = _OVERRUN * effort / np.average(costs, weights=merit)
    fewest = float(np.clip(affordable, _FEWEST_PREDICTIONS, _ENOUGH_PREDICTIONS))
    chances = np.maximum(_scaled(merit, costs, effort), _scaled(merit, 1.0, fewest))
    # Equal steps through the jobs in order of their guess take a fair share of every stratum.
    order = np.argsort(guesses, kind="stable")
    steps = np.floor(np.random.default_rng(seed).random() + np.cumsum(chances[order]))
    picked = order[(np.diff(steps, prepend=0) > 0) | (chances[order] == 1)]
    weights = np.zeros(len(guesses))
    weights[picked] = 1 / chances[picked]
    # The jobs picked by chance must stand for exactly the jobs that are not certain.
    by_chance = picked[chances[picked] < 1]
    if len(by_chance):
        weights[by_chance] *= np.count_nonzero(chances < 1) / weights[by_chance].sum()
    return weights


def _scaled(merit: Floats, costs: Floats | float, total: float) -> Floats:
    """Chances in proportion to merit, but at most 1, whose expected cost is near the total."""
    scale = total / np.sum(merit * costs)
    for _ in range(4):
        scale *= total / np.sum(np.minimum(scale * merit, 1) * costs)
    return np.asarray(np.minimum(scale * merit, 1.0))


def _prediction_costs(run: Run, gang: bool) -> Floats:
    """A prediction plays the future, through the ends of earlier jobs, until its job's is sure."""
    sure = run.start if gang and not run.preemptions.any() else run.finish
    scored, finishes = run.scored, np.sort(run.finish)
    gone = np.searchsorted(finishes, run.workload.submit_time[scored], "right")
    present = np.arange(len(finishes))[scored] - gone
    ends = np.minimum(present, np.searchsorted(finishes, sure[scored]) - gone)
    effort_per_job = run.effort / max(int(np.isfinite(finishes).sum()), 1)
    # Each one also copies the waiting lines.
    return np.asarray(effort_per_job * (np.maximum(ends, 0) + 3) + present / 32)
