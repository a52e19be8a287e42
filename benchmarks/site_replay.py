"""Replays jobs on a real Slurm, and compares them with `today`.

    scripts/loopback-only python -m benchmarks.site_replay caps
    scripts/loopback-only python -m benchmarks.site_replay shared

`caps` has fair-share and caps, and takes about 20 minutes. `shared` has fair-share, shared nodes,
jobs without GPUs, a preemptible QOS and a reservation, and takes about 11. The site comes from
`site read slurm` and the jobs from sacct, as they would for an operator. Nothing is fitted.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.replayed_sites import CLUSTERS, GPUS_A_NODE, Cluster
from queuetune import Settings, read_scheduler, read_trace
from queuetune.base.arrays import Floats
from queuetune.simulator.model.lost_runs import recorded_ends
from queuetune.simulator.simulator import Simulator
from tests.support.network import loopback_only
from tests.support.slurm import USERS, slurm

TOLERANCE = 0.05


def record(kind: Cluster, folder: Path, count: int, seed: int) -> None:
    """Leaves slurm.txt and sacct.txt in the folder, with what helps to explain a difference."""
    with slurm(GPUS_A_NODE, kind.nodes, kind.nodes, kind.lines) as cluster:
        cluster.add_account("vision", "fairshare=3", users=USERS[:3])
        cluster.add_account("speech", "fairshare=1", users=USERS[3:])
        kind.prepare(cluster)
        # Until its next period, Slurm gives new users no fair-share factor.
        cluster.restart()
        submitted = kind.submit(cluster, count, np.random.default_rng(seed))
        while cluster.run("squeue", "-h") or "RUNNING" in (history := cluster.history()):
            time.sleep(2)
        places = cluster.run("sacct", "-aXDP", "-Snow-1days", "-oJobID,Start,NodeList,Priority")
        (folder / "places.txt").write_text(places + "\n")
        (folder / "slurmctld.log").write_text((cluster.folder / "slurmctld.log").read_text())
        (folder / "slurm.txt").write_text(cluster.dump())
        (folder / "sacct.txt").write_text(history + "\n")
        if history.count("COMPLETED") != submitted:
            sys.exit(f"Not every job completed:\n{history}")


def jcts(kind: Cluster, folder: Path) -> Floats:
    """Of the GPU jobs, in three rows: as measured, under `today`, and under the plainer model."""
    site = read_scheduler("slurm", [folder / "slurm.txt"]).site
    jobs = read_trace(folder / "sacct.txt").workload
    scored = jobs.take(jobs.gpus > 0)
    finishes = [recorded_ends(scored)]
    for settings, policy in ((Settings(site=site), "today"), kind.plainer(site)):
        run = Simulator(jobs, settings).run(policy, predict=False)
        by_id = dict(zip(run.workload.job_id, run.finish, strict=True))
        finishes.append(np.array([by_id[name] for name in scored.job_id]))
    return np.array(finishes) - scored.submit_time


def show(title: str, plainer: str, jct: Floats) -> bool:
    """Print the figures, and say whether `today` is close enough."""
    measured, simulated = jct[0], jct[1:]
    biases = simulated.mean(axis=1) / measured.mean() - 1
    errors = np.abs(simulated - measured).mean(axis=1)
    print(f"{title}: {len(measured)} GPU jobs, avg_jct {measured.mean():.1f} s")
    for name, bias, error in zip(("today", plainer), biases, errors, strict=True):
        print(f"  {name:<20}avg_jct {bias:+6.1%}; a job is off by {error:.1f} s on average")
    return bool(abs(biases[0]) <= TOLERANCE and errors[0] <= errors[1] / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster", choices=CLUSTERS)
    parser.add_argument("--jobs", type=int, default=160, help="with GPUs, in each replay")
    parser.add_argument("--replays", type=int, default=3, help="at once, each on its own Slurm")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, or that has them")
    arguments = parser.parse_args()
    kind = CLUSTERS[arguments.cluster]

    def replay(folder: Path, seed: int) -> None:
        if not (folder / "sacct.txt").exists():
            if not loopback_only():
                sys.exit("slurmdbd listens on every interface, so use scripts/loopback-only.")
            folder.mkdir(parents=True, exist_ok=True)
            record(kind, folder, arguments.jobs, seed)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.replays) as pool:
        seeds = range(arguments.replays)
        folders = [Path(arguments.keep or scratch, f"{arguments.cluster}-{n}") for n in seeds]
        list(pool.map(replay, folders, seeds))
        results = [jcts(kind, folder) for folder in folders]
    for seed, jct in enumerate(results):
        show(f"Seed {seed}", kind.plainer_name, jct)
    if not show("All", kind.plainer_name, np.hstack(results)):
        sys.exit(f"today is more than {TOLERANCE:.0%} off, or not twice as close as the other.")


if __name__ == "__main__":
    main()
