"""Histories whose right advice is known."""

from dataclasses import replace

import numpy as np

from queuetune.simulator.model.workload import Workload

GPUS = 8


def one_gpu_jobs(seed, count=2400, load=0.9, telling_limits=True, start=0):
    """Run times vary widely. Unless the limits tell them, no queue can change the mean wait."""
    rng = np.random.default_rng(seed)
    duration = 3600 * np.minimum(rng.lognormal(0, 1.3, count), 24)
    limit = 2 * duration if telling_limits else 3600 * rng.integers(24, 200, count)
    gaps = rng.exponential(duration.mean() / GPUS / load, count)
    # The last user runs only long jobs, and so loses if short ones go first.
    user = np.where(duration > 6 * 3600, 11, rng.integers(0, 11, count))
    return Workload.from_columns(
        start + gaps.cumsum(),
        np.ones(count),
        duration=duration,
        time_limit=limit,
        user=[f"<i>u{each}" for each in user],
    )


def in_batches(seed, start=0):
    """Forty jobs at a time, so short ones can go first and still nobody waits much longer."""
    jobs = one_gpu_jobs(seed, load=0.5, start=start)
    return replace(jobs, submit_time=np.repeat(jobs.submit_time[::40], 40))
