"""The real clusters that `site_replay` sets up, and the jobs that it submits to each."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from queuetune import Settings, Site
from tests.support.slurm import FAIR_SHARE, SHARED_NODES, USERS, Slurm

GPUS_A_NODE, CPUS_A_GPU = 4, 8
# Jobs last a minute, not hours, so Slurm's own times are shortened too.
_LINES = (
    *FAIR_SHARE,
    "PriorityMaxAge=30",
    "PriorityDecayHalfLife=30",
    "SchedulerParameters=bf_resolution=1",
)
_PARTITION = "PartitionName=gpu Nodes=ALL Default=YES TRESBillingWeights=GRES/gpu=1"
_SECONDS_OF_ARRIVALS = 300


class Cluster(NamedTuple):
    nodes: int
    lines: tuple[str, ...]
    prepare: Callable[[Slurm], None]
    submit: Callable[[Slurm, int, Generator], int]
    """Takes the number of jobs with GPUs, and returns that of all jobs."""
    plainer_name: str
    plainer: Callable[[Site], tuple[Settings, str]]
    """The model that `today` must beat."""


def _arrivals(count: int, pause: float, rng: Generator) -> Iterator[int]:
    began = time.monotonic()
    for index, at in enumerate(np.cumsum(rng.exponential(pause, count))):
        time.sleep(max(began + at - time.monotonic(), 0))
        yield index


def _submit(cluster: Slurm, rng: Generator, seconds: float, slack: float, *options: str) -> None:
    """Most work comes from two users."""
    cluster.submit(
        *options,
        f"--time={np.ceil(seconds * rng.uniform(1.3, slack) / 60):.0f}",
        seconds=seconds,
        user=rng.choice(USERS, p=[0.3, 0.1, 0.1, 0.3, 0.1, 0.1]),
    )


def _gpu_options(gpus: int, cpus_a_gpu: int) -> tuple[str, ...]:
    each = min(gpus, GPUS_A_NODE)
    return f"--nodes={gpus // each}", f"--gres=gpu:{each}", f"--cpus-per-task={each * cpus_a_gpu}"


def _submit_even_jobs(cluster: Slurm, count: int, rng: Generator) -> int:
    """A little more work arrives than the cluster does."""
    for _ in _arrivals(count, 5.5, rng):
        gpus, seconds = rng.choice([1, 2, 4, 8], p=[0.45, 0.3, 0.2, 0.05]), rng.uniform(30, 100)
        _submit(cluster, rng, seconds, 4, *_gpu_options(gpus, CPUS_A_GPU))
    return count


def _submit_mixed_jobs(cluster: Slurm, count: int, rng: Generator) -> int:
    """Some take more than their GPUs' part of a node, and some may be preempted."""
    cluster.reserve("upgrade", "n[1-4]", begins_in=180, minutes=1)
    has_gpus = rng.permutation(count + count // 4) < count
    for index in _arrivals(len(has_gpus), _SECONDS_OF_ARRIVALS / len(has_gpus), rng):
        seconds = rng.uniform(30, 80)
        if not has_gpus[index]:
            cpus, memory = rng.choice([8, 16, 24]), rng.choice([16, 32, 64])
            _submit(cluster, rng, seconds, 2.5, f"--cpus-per-task={cpus}", f"--mem={memory}G")
            continue
        gpus = rng.choice([1, 2, 4, 8], p=[0.55, 0.3, 0.12, 0.03])
        small = gpus <= 2
        cpus = rng.choice([4, 8, 16] if small else [4, 8])
        memory = min(gpus, GPUS_A_NODE) * rng.choice([16, 32, 56] if small else [16, 32])
        qos = "scavenger" if rng.random() < 0.25 else "normal"
        options = *_gpu_options(gpus, cpus), f"--mem={memory}G", f"--qos={qos}"
        _submit(cluster, rng, seconds, 2.5, *options)
    return len(has_gpus)


def _without_sharing_rules(site: Site) -> tuple[Settings, str]:
    """With no CPUs, memory, preemption or reservations, and so with no jobs but those on GPUs."""
    plain = site.replace(
        nodes=[x.replace(cpus=None, memory=None, reservations=()) for x in site.gpu_nodes],
        qos={name: x.replace(preempts=()) for name, x in site.qos.items()},
        partitions={name: x.replace(cpu_billing=0) for name, x in site.partitions.items()},
        reservations=(),
    )
    return Settings(site=plain), "today"


CLUSTERS = {
    "caps": Cluster(
        6,
        (*_LINES, _PARTITION),
        lambda cluster: cluster.manage("modify", "qos", "normal", "set", "MaxJobsPU=3"),
        _submit_even_jobs,
        "easy on one pool",
        lambda site: (Settings(gpus=site.total_gpus), "easy"),
    ),
    "shared": Cluster(
        16,
        (*_LINES, *SHARED_NODES, "PriorityWeightQOS=10000", f"{_PARTITION},CPU=0.125"),
        lambda cluster: cluster.add_preemptible_qos("scavenger"),
        _submit_mixed_jobs,
        "without those rules",
        _without_sharing_rules,
    ),
}
