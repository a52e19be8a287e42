"""Small seeded cases with many ties, for holding the kernels against the plain simulator."""

import numpy as np

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload

CURVES = {
    "good": [1, 1.875, 2.75, 3.5, 4.25, 5],
    "bumpy": [1, 1.25, 2.5, 2.25],
    "poor": [1, 1.125],
}
SUPERLINEAR = {"bumpy": [1, 2.5, 3, 3.25]}


def random_workload(rng, gpus, mode, jobs=None):
    count = jobs or rng.integers(2, 15)
    widths = [
        width for width in (0.5, 1, 1, 1, 2, 2, 2.5, 3, 4, 8) if width <= gpus or mode != "gang"
    ]
    duration = rng.integers(1, 25, count)
    limit = np.where(
        rng.random(count) < 0.85, np.ceil(duration * rng.uniform(0.4, 3, count)), np.nan
    )
    # The first job ends alone, so that no later one is assumed to last a whole hour.
    submit = np.r_[0, 30 + np.cumsum(rng.choice([0, 0, 1, 2, 5], count - 1))]
    limit[0], width = duration[0], rng.choice(widths, count)
    width[0] = 1
    return Workload.from_columns(
        submit,
        width,
        duration=duration,
        time_limit=limit,
        model=rng.choice([*CURVES, ""], count),
        user=rng.choice(["", "ada", "bo"], count),
        name=rng.choice(["", "train"], count),
        speedups=Speedups(CURVES | (SUPERLINEAR if rng.random() < 0.3 else {})),
    )


def random_settings(rng, mode):
    sources = ["exact", "exact", "limit", "history"]
    return Settings(
        gpus=rng.choice([1, 2, 4, 5, 8]),
        mode=mode,
        estimates=rng.choice(sources),
        predict_on=rng.choice(sources),
        restart_cost=rng.choice([0, 0, 0.5, 3]),
        checkpoint_interval=rng.choice([None, None, 4]),
        lease=rng.choice([7, 600]),
    )


def random_config(rng):
    queues = [
        {
            "weight": rng.choice([1, 1, 2, 5, 40]),
            "max_size": rng.choice([None, 6, 12, 30]),
            "max_gpus": rng.choice([None, None, 1, 2]),
            "min_scaling": rng.choice([None, None, 0.625, 0.9]),
        }
        for _ in range(rng.integers(0, 4))
    ]
    return Config(
        queues=[*queues, {"weight": rng.choice([1, 2])}],
        min_efficiency=rng.choice([0, 0.625, 0.9, 1]),
        efficiency_step=rng.choice([0.05, 0.3, 1]),
        backfill=rng.choice(["none", "heads", "all"]),
        reclaim=rng.random() < 0.5,
    )


def with_tiers(config, seed, longest=20, shares=(None, 0.5, 0.8, 1)):
    """With bounds on time limits, and caps on what the queues hold."""
    rng, queues = np.random.default_rng([seed, 1]), []
    for queue in config.queues:
        time = rng.choice([None, longest // 4, longest]) if queue != config.queues[-1] else None
        queues.append(queue.replace(max_time=time, max_share=rng.choice(shares)))
    return config.replace(queues=queues)


def random_case(seed, mode, jobs=None):
    """A workload, settings and a configuration."""
    rng = np.random.default_rng(seed)
    settings = random_settings(rng, mode)
    return random_workload(rng, settings.gpus, mode, jobs), settings, random_config(rng)
