"""Measuring a policy within a budget: exactly where that is affordable, else on a sample.

Budgets are in effort, the simulator's repeatable count of its own work, so that a result is the
same on a fast machine and a slow one. They bound predictions. The runs that these are made in
cost what they cost, which is bounded by the workload.
"""

from collections.abc import Sequence

from queuetune.base.cores import on_all_cores
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.sampling import Predicted, predict_within
from queuetune.simulator.kernels.rules import Policy, is_wfq
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

EFFORT_PER_SECOND = 6e7
"""About what one core does."""


def run_within(simulator: Simulator, policy: Policy, seconds: float) -> Predicted:
    """A run whose predictions take about `seconds` of one core, and a few times that at most."""
    plain = simulator.run(policy, False)
    # The search chose points that were lucky on its own sample, so this one must differ.
    predicted = predict_within(simulator, plain, seconds * EFFORT_PER_SECOND, seed=(1,))
    return Predicted(predicted.run, plain.effort + predicted.effort, predicted.exact_effort)


def predict_affordably(simulator: Simulator, plain: Run, seconds: float) -> Run:
    """The same for any policy, given its run without predictions, which it may return as it is.

    A policy that reorders all jobs at each event pays for most of a run in each prediction.
    """
    effort = int(seconds * EFFORT_PER_SECOND)
    if is_wfq(plain.policy) or plain.policy == TODAY:
        return predict_within(simulator, plain, effort, seed=(1,)).run
    return simulator.run_within(plain.policy, effort) if plain.effort < effort else plain


def measure_within(
    split: Split, policy: Policy, metrics: Sequence[str], seconds: float
) -> tuple[Evaluation, Evaluation | None]:
    """Figures with intervals on the searched and the held-out jobs, each given `seconds`."""

    def measure(part: Simulator) -> Evaluation:
        return part.measure(run_within(part, policy, seconds).run, metrics, intervals=True)

    searched, *held_out = on_all_cores(measure, split.parts)
    return searched, held_out[0] if held_out else None
