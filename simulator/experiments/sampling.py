"""Predicting within a budget: every job where that is affordable, and else a sample.

A few jobs hold most of the error, and jobs behind a deep backlog cost the most to predict. So a
job's chance rises with its guessed error and falls with its cost, and its weight undoes that.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.errors import TooSlowError
from queuetune.simulator.experiments.overtaking import guessed_errors
from queuetune.simulator.kernels.memory import NO_EFFORT_LIMIT
from queuetune.simulator.kernels.rules import Policy, is_wfq
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_ENOUGH_PREDICTIONS = 50
"""A sample has this many, unless they would cost several times what is allowed."""
_FEWEST_PREDICTIONS = 12
# Of a run's effort for each job, what a prediction pays for each job that it sees finish.
# Neighbouring predictions share their work, which those of a sample cannot. In strict order
# of arrival they share nearly all of it.
_IN_ORDER_COST, _SHARED_COST, _LONE_COST = 0.02, 0.2, 0.4
_OVERRUN = 3


@dataclass(frozen=True)
class Predicted:
    run: Run
    effort: int
    """Spent on it, abandoned attempts included."""
    exact_effort: float
    """What predicting every job takes, or would take."""


def run_within(
    simulator: Simulator,
    policy: Policy | Run,
    budget: float,
    *,
    seed: Sequence[int] = (1,),
    on_estimates: bool = True,
    give_up_at: int = NO_EFFORT_LIMIT,
    likely_effort: float = math.inf,
) -> Predicted:
    """A run with every prediction if those take at most about twice `budget`, and otherwise with
    a sample that takes about `budget`. Given a run without predictions, it builds on that,
    even if it is a replica's. That run is spared if the `likely_effort` of all is that small.

    Without `on_estimates`, only the predictions that give schederr are made. Queues and today's
    policy are worth any wait. Other baselines only set the scene, so they go unpredicted if the
    smallest sample is too dear, and raise TooSlowError if a plain run costs `give_up_at`.
    """
    spent = 0
    if isinstance(policy, Run):
        plain = policy
    else:
        if likely_effort <= 2 * budget:
            spent = int(_OVERRUN * budget)
            with suppress(TooSlowError):
                run = simulator.run(policy, True, spent, on_estimates=on_estimates)
                return Predicted(run, run.effort, run.effort)
        plain = simulator.run(policy, False, NO_EFFORT_LIMIT if _needed(policy) else give_up_at)
        spent += plain.effort
    if np.isinf(plain.finish[plain.scored]).any():
        own = plain if plain.workload is simulator.workload else simulator.run(plain.policy, False)
        return Predicted(own, spent + (own is not plain) * own.effort, own.effort)
    costs = _prediction_costs(plain, simulator.settings.mode == "gang")
    # Predictions on estimates come on top of those on true run times, and share nothing.
    extra = _LONE_COST * (on_estimates and simulator.settings.predict_on != "exact")
    shared = _IN_ORDER_COST if plain.policy in ("fifo", "fcfs") else _SHARED_COST
    exact_effort = plain.effort + (shared + extra) * float(costs.sum())
    costs *= _LONE_COST + extra
    if not _needed(plain.policy) and max(plain.effort, _FEWEST_PREDICTIONS * costs.mean()) > budget:
        return Predicted(plain, spent, exact_effort)
    # The run is paid for again, so saving much more than that on predictions gains nothing.
    budget = max(budget, plain.effort / 2)
    limit = plain.effort + int(2 * _OVERRUN * budget)
    repeat = partial(simulator.run, plain.policy, on_estimates=on_estimates)
    if exact_effort <= plain.effort + 2 * budget or len(costs) <= 2 * _ENOUGH_PREDICTIONS:
        try:
            run = repeat(True, limit)
            return Predicted(run, spent + run.effort, run.effort)
        except TooSlowError:
            exact_effort, spent = 2 * limit, spent + limit
    guesses, weights = guessed_errors(plain, simulator.settings), np.zeros(len(plain.workload))
    weights[plain.scored] = sample_weights(guesses, costs, budget, seed)
    try:
        run = repeat(weights, limit)
    except TooSlowError:
        # No prediction costs more than a whole run, so the smallest sample is bounded too.
        few = max(int(np.count_nonzero(weights)) // _OVERRUN**2, _FEWEST_PREDICTIONS)
        weights[plain.scored] = _drawn(np.full(len(costs), min(few / len(costs), 1)), guesses, seed)
        run, spent = repeat(weights), spent + limit
    return Predicted(run, spent + run.effort, max(exact_effort, run.effort))


def _needed(policy: Policy) -> bool:
    return is_wfq(policy) or policy == TODAY


def sample_weights(guesses: Floats, costs: Floats, effort: float, seed: Sequence[int]) -> Floats:
    """How many jobs each stands for; 0 for one left out. The sample's costs add up to `effort`."""
    # The floor keeps jobs in the sample that go wrong for reasons the guess does not see.
    merit = (guesses + 0.5 * guesses.mean() + 0.5) / np.sqrt(costs)
    affordable = _OVERRUN * effort / np.average(costs, weights=merit)
    fewest = float(np.clip(affordable, _FEWEST_PREDICTIONS, _ENOUGH_PREDICTIONS))
    chances = np.maximum(_scaled(merit, costs, effort), _scaled(merit, 1.0, fewest))
    return _drawn(chances, guesses, seed)


def _drawn(chances: Floats, guesses: Floats, seed: Sequence[int]) -> Floats:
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
