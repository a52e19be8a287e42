"""Replays the same jobs on a real Slurm with and without a change, and compares the gain.

    scripts/loopback-only python -m benchmarks.slurm_overlay

The change has a cap, a short tier, a share and a weight, and goes in by its own install.sh. The
site is read from that Slurm's own dumps. The simulation is of the jobs as they were planned, and
is told nothing of what Slurm then did.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.replayed_sites import CLUSTERS
from benchmarks.slurm_replay import record, require_loopback
from queuetune.base.arrays import Floats
from queuetune.simulator.model.config import Config, Queue
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces.sites.slurm import parse_slurm
from queuetune.traces.sites.slurm_dumps import DUMP_COMMANDS
from queuetune.usecases.fronts.export import export, write_export
from tests.support.slurm import USERS, slurm

NODES, GPUS_EACH = 4, 8
TOLERANCE = 0.1
OWN_SCRIPT = """\
function slurm_job_submit(job) job.comment = "seen" return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
"""
CHANGE = Config(
    mode="gang",
    queues=(
        Queue(name="short", weight=8, max_time=120),
        Queue(name="long", weight=1, max_share=0.625),
    ),
    site=SiteChange.parse({"qos": {"normal": {"user": {"jobs": 3}}}, "priority": {"age": 2000}}),
)


def plan_jobs(count: int, seed: int) -> Workload:
    """Some users submit far more than others, and longer jobs state longer limits."""
    rng = np.random.default_rng(seed)
    duration = rng.uniform(8, 45, count).round(1)
    return Workload.from_columns(
        np.cumsum(rng.exponential(2.2, count)).round(1),
        rng.choice([1, 2, 4, 8], count, p=[0.35, 0.3, 0.2, 0.15]),
        duration=duration,
        time_limit=60 * np.ceil(duration / 60 * rng.uniform(3, 6, count)),
        user=rng.choice(USERS, count, p=[0.3, 0.2, 0.1, 0.2, 0.1, 0.1]).tolist(),
    )


def measure(planned: Workload, change: Config | None) -> tuple[Site, Floats]:
    """The site, and each job's wait on a new Slurm with two accounts, fair-share and caps."""
    with slurm(GPUS_EACH, NODES, running=NODES, lines=CLUSTERS["caps"].lines) as cluster:
        cluster.add_account("vision", "fairshare=2", users=USERS[:3])
        cluster.add_account("speech", users=USERS[3:])
        cluster.manage("modify", "qos", "normal", "set", "MaxJobsPU=2", "MaxTRESPU=gres/gpu=16")
        cluster.restart(job_submit=OWN_SCRIPT)
        site = parse_slurm("\n".join(cluster.run(*command) for command in DUMP_COMMANDS))
        if change:
            folder = cluster.folder / "export"
            write_export(export(change, "slurm", Settings(gpus=site.total_gpus, site=site)), folder)
            cluster.run("sh", folder / "install.sh")
        return site, record(cluster, planned)[0]


def mean_waits(planned: Workload) -> Floats:
    """A row as measured and a row as simulated: today, and with the change."""
    with ThreadPoolExecutor() as pool:
        (site, today), (_, changed) = pool.map(measure, [planned] * 2, [None, CHANGE])
    simulator = Simulator(planned, Settings(gpus=site.total_gpus, site=site))
    policies: list[Config | str] = ["today", CHANGE]
    simulated = [simulator.run(each, False).start - planned.submit_time for each in policies]
    return np.array([[today, changed], simulated]).mean(axis=2)


def show(title: str, waits: Floats) -> bool:
    """Print the figures, and say whether the gains are close enough."""
    gains = 1 - waits[:, 1] / waits[:, 0]
    print(f"{title}: mean wait on {NODES} nodes of {GPUS_EACH} GPUs")
    for name, (before, after), gain in zip(("measured", "simulated"), waits, gains, strict=True):
        print(
            f"  {name:<10} today {before:5.1f} s, changed {after:5.1f} s, gain {gain:.1%}",
            flush=True,
        )
    return bool(abs(gains[0] - gains[1]) <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=120, help="in each replay")
    parser.add_argument("--replays", type=int, default=3, help="of other jobs, one after another")
    arguments = parser.parse_args()
    require_loopback()

    results = []
    for seed in range(arguments.replays):
        results.append(mean_waits(plan_jobs(arguments.jobs, seed)))
        show(f"Seed {seed}", results[-1])
    if not show("All", np.mean(results, axis=0)):
        sys.exit(f"The simulated gain is more than {TOLERANCE * 100:.0f} points off.")


if __name__ == "__main__":
    main()
