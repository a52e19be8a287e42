"""A site with shared nodes, a preemptible QOS and reservations, and a history of it."""

from dataclasses import replace

import numpy as np

from queuetune import Settings, Site, Workload
from queuetune.simulator.simulator import Simulator

FIRST_DAY, DAY = 1_740_960_000, 86_400
SITE = Site.parse(
    {
        "nodes": [
            {"count": 4, "gpus": 4, "cpus": 32, "memory": "256G", "partitions": ["gpu", "any"]},
            {"count": 1, "gpus": 0, "cpus": 32, "memory": "128G", "partitions": ["any"]},
        ],
        "priority": {"age": 1000, "fair_share": 1000},
        "qos": {
            "normal": {"preempts": ["spare"], "user": {"jobs": 3, "cpus": 96}, "max_wall": "2d"},
            "spare": {"grace": 60, "exempt": 600},
        },
        "partitions": {"gpu": {"default": True, "cpu_billing": 0.1}, "any": {"cpu_billing": 0.1}},
        "preemption": {"requeue_delay": 121},
        "reservations": [
            {"from": FIRST_DAY + 6 * DAY, "until": FIRST_DAY + 6.25 * DAY},
            {"from": FIRST_DAY + 12 * DAY, "until": FIRST_DAY + 13 * DAY, "gpus": 4},
        ],
    }
)
SETTINGS = Settings.parse({"site": SITE})


def history(count=900, seed=0):
    """Bursts of eight users. A fifth have no GPUs, and a fifth are preemptible."""
    rng = np.random.default_rng(seed)
    burst = np.cumsum(rng.random(count) < 0.25)

    def each_burst(*options):
        return rng.choice(options, count + 1)[burst]

    gpus = each_burst(0, 1, 1, 2, 4)
    duration = np.exp(rng.normal(8.3, 0.9, count)).clip(60, 40_000).round()
    jobs = Workload.from_columns(
        FIRST_DAY + np.sort(rng.uniform(0, 1500 * count, burst[-1] + 1))[burst].round(),
        gpus,
        duration=duration,
        time_limit=3600 * np.ceil(2 * duration / 3600),
        cpus=np.minimum(np.maximum(gpus, 2) * each_burst(2, 4, 4, 14), 32),
        memory=np.maximum(gpus, 1) * each_burst(16, 32, 60) * 1024,
        user=each_burst(*(f"user{number}" for number in range(8))),
        qos=each_burst(*["normal"] * 4, "spare"),
        partition=np.where(gpus > 0, each_burst("gpu", "gpu", "gpu,any"), "any"),
    )
    starts = Simulator(jobs, SETTINGS).run("today", False).start
    return replace(jobs, recorded_start=starts).take(np.isfinite(starts))
