"""Replays jobs on a real Slurm with fair-share and caps, and compares them with `today`.

    scripts/loopback-only python -m benchmarks.site_replay

It takes about 20 minutes. The site comes from `site read slurm` and the jobs from sacct, as they
would for an operator. Nothing is fitted.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from queuetune import Settings, read_scheduler, read_trace, simulate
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


def score(folder: Path) -> None:
    report = read_scheduler("slurm", [folder / "slurm.txt"])
    jobs = read_trace(folder / "sacct.txt").workload
    measured = jobs.recorded_start + jobs.duration - jobs.submit_time
    print(*report.description, sep="\n")
    print(f"{len(jobs)} jobs, which run for {jobs.duration.mean():.1f} s on average")
    print(f"{'measured':<17}avg_jct {measured.mean():5.1f} s")
    biases, errors = [], []
    for name, settings, policy in (
        ("today", Settings(site=report.site), "today"),
        ("easy on one pool", Settings(gpus=report.site.total_gpus), "easy"),
    ):
        jct = simulate(jobs, settings, policy).run.finish - jobs.submit_time
        biases.append(jct.mean() / measured.mean() - 1)
        errors.append(np.abs(jct - measured).mean())
        print(
            f"{name:<17}avg_jct {jct.mean():5.1f} s, {biases[-1]:+6.1%}; "
            f"a job is off by {errors[-1]:.1f} s on average"
        )
    if abs(biases[0]) > TOLERANCE or errors[0] > errors[1] / 2:
        sys.exit(f"today is more than {TOLERANCE:.0%} off, or not twice as close as easy.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=160)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the recording, or that has one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        if not (folder / "sacct.txt").exists():
            if not loopback_only():
                sys.exit("slurmdbd listens on every interface, so use scripts/loopback-only.")
            folder.mkdir(parents=True, exist_ok=True)
            record(folder, arguments.jobs, arguments.seed)
        score(folder)


if __name__ == "__main__":
    main()
