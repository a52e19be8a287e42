"""A cluster's history, month after month, with the starts that its site gave."""

from dataclasses import replace

import numpy as np

from queuetune.simulator.simulator import Simulator
from tests.support import capped

FIRST_DAY, MONTH = 1_740_960_000, 30 * 86_400


def recorded(site, month=0, users=None):
    """Thirty days of `capped.bursts`. `users` renames them."""
    jobs = capped.bursts(seed=month)
    jobs = replace(jobs, submit_time=jobs.submit_time + FIRST_DAY + month * MONTH)
    if users:
        jobs = replace(jobs, user=np.array([users.get(x, x) for x in jobs.user], object))
    starts = Simulator(jobs, capped.settings_on(site)).run("today", False).start
    return replace(jobs, recorded_start=starts)
