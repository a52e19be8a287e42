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

_FEWEST_PREDICTIONS = 50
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
    simulator: Simulator, plain: Run, effort: float, seed: Sequence[int]
) -> Predicted:
    """Repeat a run, with every prediction if that takes at most about twice `effort`.

    Otherwise predict a sample that takes about `effort`.
    """
    if np.isinf(plain.finish[plain.scored]).any():
        return Predicted(plain, 0, plain.effort)
    costs = _prediction_costs(plain)
    exact_effort, spent = plain.effort + _SHARED_COST * float(costs.sum()), 0
    if exact_effort <= plain.effort + 2 * effort or len(costs) <= 2 * _FEWEST_PREDICTIONS:
        limit = plain.effort + int(2 * _OVERRUN * effort)
        try:
            run = simulator.run(plain.policy, True, limit)
            return Predicted(run, run.effort, run.effort)
        except TooSlowError:
            exact_effort, spent = 2 * limit, limit
    guesses = guessed_errors(plain, simulator.settings)
    weights = np.zeros(len(plain.workload))
    weights[plain.scored] = sample_weights(guesses, _LONE_COST * costs, effort, seed)
    run = simulator.run(plain.policy, weights)
    return Predicted(run, spent + run.effort, max(exact_effort, run.effort))


def sample_weights(guesses: Floats, costs: Floats, effort: float, seed: Sequence[int]) -> Floats:
    """How many jobs each stands for; 0 for one left out. The sample's costs add up to `effort`."""
    # The floor keeps jobs in the sample that go wrong for reasons the guess does not see.
    merit = (guesses + 0.5 * guesses.mean() + 0.5) / np.sqrt(costs)
    chances = np.maximum(_scaled(merit, costs, effort), _scaled(merit, 1.0, _FEWEST_PREDICTIONS))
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


def _prediction_costs(run: Run) -> Floats:
    """A prediction plays the future until its job ends, through the ends of earlier jobs."""
    scored, finishes = run.scored, np.sort(run.finish)
    gone = np.searchsorted(finishes, run.workload.submit_time[scored], "right")
    present = np.arange(scored.start, scored.stop) - gone
    ends = np.minimum(present, np.searchsorted(finishes, run.finish[scored]) - gone)
    effort_per_job = run.effort / max(int(np.isfinite(finishes).sum()), 1)
    # Each one also copies the waiting lines.
    return np.asarray(effort_per_job * (np.maximum(ends, 0) + 3) + present / 32)
