"""Each queue's GPUs and backlog over time."""

from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.in_force import in_force
from queuetune.simulator.simulator import Simulator


@dataclass(frozen=True)
class Timeline:
    times: Floats
    """Evenly spaced, on the trace's clock."""
    gpus: Floats
    """GPUs in use, by queue and then time."""
    backlog: Floats
    """Waiting jobs, by queue and then time."""


def timeline(simulator: Simulator, policy: Policy, points: int = 200) -> Timeline:
    """From the first foreground arrival to the last scored one, or else to the last finish."""
    submit = simulator.workload.submit_time
    first = submit[np.argmin(simulator.workload.background)] - submit[0]
    last = submit[simulator.scored_rows][-1] - submit[0]
    if last == first:
        finish = simulator.play(policy).records.finish
        last = finish[np.isfinite(finish)].max(initial=first)
    times = np.linspace(first, last, points)
    outcome = simulator.play(policy, probe_times=times)
    by_queue = [outcome.probe_gpus.T, outcome.probe_waiting.T]
    if in_force(policy, simulator.settings) != policy:
        # The installed queues are no part of this policy, which is shown as one queue.
        by_queue = [each.sum(axis=0, keepdims=True) for each in by_queue]
    return Timeline(times + submit[0], *by_queue)
