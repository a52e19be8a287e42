"""Holding the simulator against a history's recorded waits."""

from typing import TYPE_CHECKING

import numpy as np

from queuetune.simulator.analysis.trust import (
    Trust,
    recorded_era,
    todays_policy,
    trust_in,
    unknown_trust,
)
from queuetune.simulator.model.in_force import Era
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

if TYPE_CHECKING:
    from queuetune.simulator.simulator import Simulator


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
    return trust_of(simulator.run(policy, predict=False), simulator.settings)


def trust_of(run: Run, settings: Settings) -> Trust:
    """Given a run of today's policy. Jobs are only held against the rules that they ran under."""
    era = recorded_era(run.workload, settings)
    if not era.is_present:
        run = simulator_of(era, run.workload).run(todays_policy(era.settings), predict=False)
    trust = trust_in(run, era.settings.site, era.holds_for(run.workload))
    return trust.replace(before_change=not era.is_present)


def simulator_of(era: Era, jobs: Workload) -> "Simulator":
    """Its rules may not admit every job that today's do."""
    from queuetune.simulator.simulator import Simulator

    strict = era.settings.too_wide == "error"
    return Simulator(jobs, era.settings.replace(too_wide="drop") if strict else era.settings)
