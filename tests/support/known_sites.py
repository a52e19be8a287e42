"""Histories whose site is known, because they were simulated on it."""

from dataclasses import replace

import numpy as np

from queuetune import Settings, Site, Workload
from queuetune.simulator.simulator import Simulator

_USERS = 16


def history_on(site: Site, seed: int, jobs: int = 3000, load: float = 0.75) -> Workload:
    """Users of three accounts submit in bursts, and some far more often than others."""
    rng = np.random.default_rng(seed)
    burst = np.cumsum(rng.random(jobs) < 0.25)
    activity = 1 / np.arange(2, _USERS + 2)
    user = rng.choice(_USERS, jobs + 1, p=activity / activity.sum())[burst]
    gpus = rng.choice([1, 2, 4, 8], jobs + 1, p=[0.55, 0.25, 0.15, 0.05])[burst]
    duration = np.ceil(np.exp(rng.normal(8, 0.8, jobs + 1)[burst] + rng.normal(0, 0.5, jobs)))
    span = (gpus * duration).sum() / (load * site.total_gpus)
    submit = np.sort(rng.uniform(0, span, burst[-1] + 1))[burst].round() + np.arange(jobs)
    workload = Workload.from_columns(
        submit,
        gpus,
        duration=duration,
        time_limit=3600 * np.ceil(duration * rng.uniform(1, 3, jobs) / 3600),
        user=[f"u{number}" for number in user],
        account=[f"team{number % 3}" for number in user],
        nodes=np.ceil(gpus / site.nodes[0].gpus) if site.nodes else None,
    )
    return recorded_on(site, workload)


def recorded_on(site: Site, workload: Workload) -> Workload:
    run = Simulator(workload, Settings(site=site, predict_on="exact")).run("today", predict=False)
    return replace(workload, recorded_start=run.start)


def changing_history(before: Site, after: Site, seed: int, jobs: int, at: int) -> Workload:
    """The site changes at the row `at`, during a pause in which the cluster empties."""
    history = history_on(before, seed, jobs)
    older, newer = history.take(slice(at)), history.take(slice(at, None))
    pause = max((older.recorded_start + older.duration).max() - newer.submit_time[0], 0)
    newer = replace(newer, submit_time=newer.submit_time + pause)
    return older.followed_by(recorded_on(after, newer))
