"""The rows of a comparison, on replicas of the history, and a what-if's row against today's."""

from typing import NamedTuple, get_args

import numpy as np

from queuetune.base.errors import TooSlowError
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.gains import paired_gains
from queuetune.simulator.analysis.losers import Grouping, group_waits
from queuetune.simulator.analysis.metric_names import SHORT_WAIT, Metric
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.comparison import WhatIf
from queuetune.simulator.experiments.replicas import Replicas, mean_figures
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_GAIN_METRICS = ("avg_wait", SHORT_WAIT, "p90_wait", "p99_wait", "avg_jct")


class Entrant(NamedTuple):
    evaluation: Evaluation
    runs: list[Run]
    """One for each replica, or else the one of the history itself."""


def on_replicas(
    simulator: Simulator, run: Run, goal: Metric, count: int, *, at_any_cost: bool
) -> Entrant:
    """The run's verdict, with its figures replaced by means over `count` replicas.

    Replicas predict only for a goal that needs it. A slow policy may be left with the one run.
    """
    alone = Entrant(simulator.measure(run, [goal.name]), [run])
    if count == 1 or np.isinf(run.finish[run.scored]).any():
        return alone
    if not at_any_cost and run.effort * count > budgets.LONGEST:
        # It may be only the predictions that were slow.
        try:
            simulator.run(run.policy, False, budgets.LONGEST // count)
        except TooSlowError:
            return alone
    budget = budgets.THOROUGH if goal.quantity.needs_predictions else None
    runs = Replicas(simulator, range(count)).run(run.policy, budget)
    measured = [simulator.measure(each, [goal.name]) for each in runs]
    means = mean_figures(measured)
    evaluation = alone.evaluation.replace(metrics=alone.evaluation.metrics | means)
    if budget and goal.name in means:
        evaluation = evaluation.replace(exact=all(x.exact for x in measured), standard_errors={})
    return Entrant(evaluation, runs)


def what_if_of(today: Entrant, other: Entrant, goal: Metric, delay: str) -> WhatIf:
    """With no words yet. `delay` is the per-job metric that stands for waiting."""
    before, after = (
        int(np.isfinite(x.runs[0].start[x.runs[0].scored]).sum()) for x in (today, other)
    )
    found = WhatIf(goal=f"avg_{delay}", shut_out=max(before - after, 0))
    if found.shut_out or len(today.runs) != len(other.runs):
        return found
    metrics = dict.fromkeys([goal.name, *_GAIN_METRICS])
    groups = {f"{x}s": group_waits(today.runs, other.runs, x, delay) for x in get_args(Grouping)}
    return found.replace(gain=paired_gains(today.runs, other.runs, metrics), **groups)
