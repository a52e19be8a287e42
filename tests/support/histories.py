"""Small recorded histories in which there is something to learn."""

from dataclasses import replace

import numpy as np

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

GPUS = 16
LIMIT = 20_000.0
USUAL_RUN = {"ada": 900.0, "bob": 3000.0, "cy": 9000.0, "di": LIMIT}


def habits(jobs=600, seed=0):
    """Each user's jobs run about as long as each other, but one in ten crashes. EASY ran them."""
    rng = np.random.default_rng(seed)
    user = rng.choice(list(USUAL_RUN), jobs, p=[0.4, 0.3, 0.2, 0.1])
    usual = np.array([USUAL_RUN[name] for name in user]) * rng.lognormal(0, 0.05, jobs)
    workload = Workload.from_columns(
        np.cumsum(rng.exponential(1250, jobs)).round(),
        rng.choice([1, 2, 4, 8], jobs),
        duration=np.where(rng.random(jobs) < 0.1, 5, np.minimum(usual, LIMIT)).round(),
        time_limit=np.full(jobs, LIMIT),
        user=user,
    )
    easy = Simulator(workload, Settings(gpus=GPUS, estimates="limit")).run("easy", predict=False)
    return replace(workload, recorded_start=easy.start)


def another_future(workload, moment):
    """The same history up to `moment`. After it, other starts, ends and jobs, and fewer of them."""
    rng = np.random.default_rng(1)
    count = len(workload)
    start, later = workload.recorded_start, workload.submit_time > moment
    start = np.where(start > moment, start + rng.uniform(1, 9000, count), start)
    unended = start + workload.duration > moment
    duration = np.maximum(moment - start, 0) + rng.uniform(1, 9000, count)
    duration = np.where(unended, duration, workload.duration)
    gpus = np.where(later, rng.choice([1, 3], count), workload.gpus)
    changed = replace(
        workload,
        recorded_start=start,
        duration=duration,
        work=duration * gpus,
        gpus=gpus,
        user=np.where(later, rng.choice(["ada", "aa", "zed"], count), workload.user).astype(object),
        time_limit=np.where(later, 777.0, workload.time_limit),
    )
    return changed.take(~later | (rng.random(count) < 0.7))
