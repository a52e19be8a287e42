"""Compiles every kernel once, on all cores. Otherwise each worker of the tests would compile it.

It runs ordinary simulations, so a kernel that it misses is only compiled later.
"""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import queuetune

QUEUES = queuetune.Config(queues=[{"weight": 2, "max_size": 3600}, {"weight": 1}])
TEAMS = {
    "kueue": {"queues": [{"name": "a", "quotas": [{"flavour": "gpu", "gpus": 8}]}]},
    "volcano": {"queues": [{"name": "a"}]},
}
_QUEUE = TEAMS["kueue"]["queues"][0] | {"cpu_quotas": [{"flavour": "gpu", "cpus": 8}]}
VARIANTS = (
    {"nodes": [{"gpus": 8, "cpus": 8}]},
    {"qos": {"high": {"preempts": ["low"]}}},
    {"scheduler": "kueue", "kueue": {"queues": [_QUEUE]}},
    {"scheduler": "volcano", "volcano": {"queues": [{"name": "a", "cpus": {"capability": 8}}]}},
)


def simulate(policy=QUEUES, **settings):
    jobs = queuetune.Workload.from_columns([0, 1], [1, 8], duration=[60, 60])
    queuetune.simulate(jobs, queuetune.Settings(gpus=8, **settings), policy)


def simulate_on(scheduler):
    teams = {scheduler: TEAMS[scheduler] | {"default_queue": "a"}} if scheduler in TEAMS else {}
    simulate(site=queuetune.Site(gpus=8, scheduler=scheduler, **teams))
    simulate(target=scheduler)


def simulate_variant(site):
    simulate(site=queuetune.Site.parse({"gpus": 8} | site))


def search():
    """A search also learns run times, and screens its candidates."""
    jobs = queuetune.read_trace(Path(__file__).parents[2] / "examples" / "sacct.txt")
    settings, options = queuetune.Settings(gpus=32), queuetune.SearchOptions(evaluations=24)
    with tempfile.TemporaryDirectory() as folder, queuetune.Database(f"{folder}/x.db") as db:
        queuetune.optimize(db, jobs, settings, options, site="none")


def simulate_elastic():
    simulate(mode="elastic")
    simulate("tiresias", mode="elastic")


def main():
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 5)) as pool:
        # Simulations that may share a kernel are one task, so that it is not compiled twice.
        tasks = [
            *(pool.submit(simulate_on, name) for name in ("kueue", "volcano", "slurm")),
            pool.submit(simulate_elastic),
            pool.submit(search),
            *(pool.submit(simulate_variant, site) for site in VARIANTS),
        ]
        for task in tasks:
            task.result()


if __name__ == "__main__":
    main()
