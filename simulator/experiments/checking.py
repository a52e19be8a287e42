"""Holding the simulator against a history's recorded waits."""

import numpy as np

from queuetune.simulator.analysis.trust import Trust, todays_policy, trust_in, unknown_trust
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload


def check_trust(workload: Workload, settings: Settings, current: str | None = None) -> Trust:
    """Simulate today's policy once, without predictions, and compare it with the record.

    With no site, `current` names the baseline that the cluster runs.
    """
    # Stored fronts carry a Trust, and reading one should not load the compiler.
    from queuetune.simulator.simulator import Simulator

    if not np.isfinite(workload.recorded_start).any():
        return unknown_trust()
    simulator = Simulator(workload, settings)
    policy = todays_policy(simulator.settings, current)
    return trust_in(simulator.run(policy, predict=False), settings.cluster)
