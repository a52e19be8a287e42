"""Replays jobs on a real Slurm with fair-share and caps, and compares them with `today`.

    scripts/loopback-only python -m benchmarks.site_replay

It takes about 20 minutes. The site comes from `site read slurm` and the jobs from sacct, as they
would for an operator. Nothing is fitted.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from queuetune import Settings, read_scheduler, read_trace, simulate
from queuetune.base.arrays import Floats
from queuetune.traces.sites.slurm_dumps import DUMP
from tests.support.network import loopback_only
from tests.support.slurm import FAIR_SHARE, USERS, Slurm, slurm

NODES, GPUS_A_NODE, CPUS_A_GPU = 6, 4, 8
TOLERANCE = 0.05
# Jobs last a minute, not hours, so Slurm's own times are shortened too.
LINES = (
    *FAIR_SHARE,
    "PriorityMaxAge=30",
    "PriorityDecayHalfLife=30",
    "SchedulerParameters=bf_resolution=1",
    "PartitionName=gpu Nodes=ALL Default=YES TRESBillingWeights=GRES/gpu=1",
)


def record(folder: Path, count: int, seed: int) -> None:
    """Leaves slurm.txt and sacct.txt in the folder."""
    with slurm(GPUS_A_NODE, NODES, NODES, LINES) as cluster:
        cluster.add_account("vision", "fairshare=3", users=USERS[:3])
        cluster.add_account("speech", "fairshare=1", users=USERS[3:])
        cluster.manage("modify", "qos", "normal", "set", "MaxJobsPU=3")
        # Until its next period, Slurm gives new users no fair-share factor.
        cluster.restart()
        submit_jobs(cluster, count, seed)
        cluster.run("sh", "-c", DUMP)
        while cluster.run("squeue", "-h") or "RUNNING" in (history := cluster.history()):
            time.sleep(2)
        if history.count("COMPLETED") != count:
            sys.exit(f"Not every job completed:\n{history}")
        (folder / "slurm.txt").write_text((cluster.folder / "slurm.txt").read_text())
        (folder / "sacct.txt").write_text(history + "\n")


def submit_jobs(cluster: Slurm, count: int, seed: int) -> None:
    """A little more work arrives than the cluster does, most of it from two users."""
    rng, began = np.random.default_rng(seed), time.monotonic()
    for at in np.cumsum(rng.exponential(5.5, count)):
        time.sleep(max(began + at - time.monotonic(), 0))
        gpus, seconds = rng.choice([1, 2, 4, 8], p=[0.45, 0.3, 0.2, 0.05]), rng.uniform(30, 100)
        each = min(gpus, GPUS_A_NODE)
        cluster.submit(
            f"--nodes={gpus // each}",
            f"--gres=gpu:{each}",
            f"--cpus-per-task={each * CPUS_A_GPU}",
            f"--time={np.ceil(seconds * rng.uniform(1.3, 4) / 60):.0f}",
            seconds=seconds,
            user=rng.choice(USERS, p=[0.3, 0.1, 0.1, 0.3, 0.1, 0.1]),
        )


def jcts(folder: Path) -> Floats:
    """Three rows: as measured, under `today`, and under easy on one pool."""
    site = read_scheduler("slurm", [folder / "slurm.txt"]).site
    jobs = read_trace(folder / "sacct.txt").workload
    finishes = [
        jobs.recorded_start + jobs.duration,
        simulate(jobs, Settings(site=site), "today").run.finish,
        simulate(jobs, Settings(gpus=site.total_gpus), "easy").run.finish,
    ]
    return np.array(finishes) - jobs.submit_time


def show(title: str, jct: Floats) -> bool:
    """Print the figures, and say whether `today` is close enough."""
    measured, simulated = jct[0], jct[1:]
    biases = simulated.mean(axis=1) / measured.mean() - 1
    errors = np.abs(simulated - measured).mean(axis=1)
    print(f"{title}: {len(measured)} jobs, avg_jct {measured.mean():.1f} s")
    for name, bias, error in zip(("today", "easy on one pool"), biases, errors, strict=True):
        print(f"  {name:<17}avg_jct {bias:+6.1%}; a job is off by {error:.1f} s on average")
    return bool(abs(biases[0]) <= TOLERANCE and errors[0] <= errors[1] / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=160, help="in each replay")
    parser.add_argument("--replays", type=int, default=3, help="at once, each on its own Slurm")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, or that has them")
    arguments = parser.parse_args()

    def replay(folder: Path, seed: int) -> None:
        if not (folder / "sacct.txt").exists():
            if not loopback_only():
                sys.exit("slurmdbd listens on every interface, so use scripts/loopback-only.")
            folder.mkdir(parents=True, exist_ok=True)
            record(folder, arguments.jobs, seed)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.replays) as pool:
        seeds = range(arguments.replays)
        folders = [Path(arguments.keep or scratch, f"seed-{seed}") for seed in seeds]
        list(pool.map(replay, folders, seeds))
        results = [jcts(folder) for folder in folders]
    for seed, jct in enumerate(results):
        show(f"Seed {seed}", jct)
    if not show("All", np.hstack(results)):
        sys.exit(f"today is more than {TOLERANCE:.0%} off, or not twice as close as easy.")


if __name__ == "__main__":
    main()
