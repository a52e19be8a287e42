"""Replays short jobs on a real Slurm, and compares them with `--target slurm`.

    scripts/loopback-only python -m benchmarks.slurm_replay

The simulation is of the jobs as they were planned, so it is a forecast: it is told nothing of
what Slurm then did. Slurm's own delays in starting and ending jobs count as error.
"""

import argparse
import io
import sys
import time
from pathlib import Path
from typing import get_args

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.model.config import Config, Queue
from queuetune.simulator.model.names import SlurmMapping
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_trace
from queuetune.usecases.fronts.export import export, write_export
from tests.support.network import loopback_only
from tests.support.slurm import Slurm, slurm

GPUS = 32
TOLERANCE = 0.1
QUEUES = (
    Queue(name="small", weight=0.4, max_size=240),
    Queue(name="medium", weight=0.35, max_size=960),
    Queue(name="large", weight=0.25),
)


def plan_jobs(count: int, seed: int) -> Workload:
    """Work arrives faster than the cluster does it, so the order of jobs decides the result."""
    rng = np.random.default_rng(seed)
    duration = rng.uniform(10, 40, count).round(1)
    return Workload.from_columns(
        np.cumsum(rng.exponential(1.0, count)).round(1),
        rng.choice([1, 2, 4, 8], count, p=[0.35, 0.3, 0.2, 0.15]),
        duration=duration,
        time_limit=60 * np.ceil(duration / 60 * rng.uniform(2, 8, count)),
    )


def record(cluster: Slurm, planned: Workload) -> tuple[Floats, Floats]:
    """Each job's wait and JCT, from what sacct reports."""
    began, numbers = time.monotonic(), []
    for row in range(len(planned)):
        time.sleep(max(began + planned.submit_time[row] - time.monotonic(), 0))
        options = f"--gpus={planned.gpus[row]:.0f}", f"--time={planned.time_limit[row] / 60:.0f}"
        seconds, user = planned.duration[row], planned.user[row] or None
        numbers.append(cluster.submit(*options, "--nodes=1", seconds=seconds, user=user))
    cluster.drain()
    while "RUNNING" in (history := cluster.history()):
        time.sleep(0.5)
    if history.count("COMPLETED") != len(planned):
        sys.exit(f"Not every job completed:\n{history}")
    real = read_trace(io.BytesIO(history.encode())).workload
    rows = [list(real.job_id).index(number) for number in numbers]
    wait = (real.recorded_start - real.submit_time)[rows]
    return wait, wait + real.duration[rows]


def require_loopback() -> None:
    if not loopback_only():
        sys.exit("slurmdbd listens on every interface, so run this under scripts/loopback-only.")


def simulate(planned: Workload, settings: Settings, policy: Config | str) -> Floats:
    return Simulator(planned, settings).run(policy, predict=False).finish - planned.submit_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mapping", choices=get_args(SlurmMapping), default="priority")
    parser.add_argument("--backfill", choices=("all", "none"), default="all")
    arguments = parser.parse_args()
    require_loopback()

    planned = plan_jobs(arguments.jobs, arguments.seed)
    config = Config(
        mode="gang", queues=QUEUES, backfill=arguments.backfill, slurm_mapping=arguments.mapping
    )
    ideal = Settings(gpus=GPUS)
    forecasts = {
        "--target slurm": simulate(planned, ideal.replace(target="slurm"), config),
        "ideal WFQ": simulate(planned, ideal, config),
        "fcfs": simulate(planned, ideal, "fcfs"),
    }
    with slurm(GPUS) as cluster:
        folder = Path(cluster.folder, "export")
        write_export(export(config, "slurm", ideal), folder)
        cluster.apply(folder)
        version = cluster.run("sinfo", "--version")
        measured = record(cluster, planned)[1]

    print(f"{len(planned)} jobs on {GPUS} GPUs, {version}, {arguments.mapping} mapping")
    print(f"{'run time':<16}average {planned.duration.mean():5.1f} s")
    print(f"{'measured':<16}avg_jct {measured.mean():5.1f} s")
    for name, jct in forecasts.items():
        print(
            f"{name:<16}avg_jct {jct.mean():5.1f} s, {jct.mean() / measured.mean() - 1:+6.1%}; "
            f"a job is off by {np.abs(jct - measured).mean():.1f} s on average"
        )
    if abs(forecasts["--target slurm"].mean() / measured.mean() - 1) > TOLERANCE:
        sys.exit(f"The simulation is more than {TOLERANCE:.0%} off.")


if __name__ == "__main__":
    main()
