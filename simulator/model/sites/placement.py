"""Which nodes of a site can hold a job, and what it takes on each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.site import Site

SPREAD = 0
"""In place of a node count: the job takes what is free, on as many nodes as it needs."""
RESOURCES = ("gpus", "cpus", "memory")
Amounts = tuple[float, float, float]
"""Of `RESOURCES`."""


class Shape(NamedTuple):
    """What a job asks of nodes. A number that it does not give is 0."""

    gpu_type: str
    """Any of several will do, with commas between them."""
    gpus: float
    nodes: float = 0
    cpus: float = 0
    memory: float = 0
    ran: bool = False
    """Whether the real cluster has started it."""

    @property
    def amounts(self) -> Amounts:
        return self.gpus, self.cpus, self.memory

    @property
    def types(self) -> list[str]:
        return names_in(self.gpu_type.lower())


class Placement(NamedTuple):
    groups: tuple[int, ...]
    nodes: int
    amounts: Amounts
    """Of all the nodes together, which take equal parts unless the job is spread."""


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def size_of(group: NodeGroup) -> Amounts:
    """Of one node."""
    return group.gpus, group.cpus or math.inf, group.memory or math.inf


def usable_groups(site: Site, partition: str, gpu_type: str) -> list[int]:
    """The indices of the node groups that take a job. Give one partition."""
    current_stop().check()
    types = [gpu_type.lower(), *names_in(gpu_type.lower())]
    return [
        index
        for index, group in enumerate(site.node_groups)
        if (not partition or not group.partitions or partition in group.partitions)
        and (not gpu_type or group.type is None or group.type.lower() in types)
    ]


def placements(site: Site, partition: str, job: Shape) -> list[Placement]:
    """One for each GPU type that can ever hold the job in equal parts. Failing those, a spread."""
    groups = site.node_groups
    # On Kubernetes, a job without GPUs can select the nodes of a type too.
    tied = job.gpus or site.scheduler != "slurm"
    usable = usable_groups(site, partition, job.gpu_type if tied else "")
    usable = [index for index in usable if groups[index].gpus or not job.gpus]
    whole = bool(
        site.nodes and partition in site.partitions and site.partitions[partition].exclusive
    )
    if not site.nodes:
        job = job._replace(nodes=1)

    def in_equal_parts(job: Shape) -> list[Placement]:
        alike: dict[tuple[str | None, object], list[int]] = {}
        for index in usable:
            kind = groups[index].type if job.gpus else None
            alike.setdefault((kind, whole and size_of(groups[index])), []).append(index)
        found = filter(None, (_even(groups, tuple(indices), job) for indices in alike.values()))
        if not whole:
            return list(found)
        # Of one type, the fewest and smallest nodes go first, as the fullest do elsewhere.
        kinds = [kind for kind, _ in alike]
        return sorted(
            (_whole(groups, each) for each in found),
            key=lambda x: (job.gpus and kinds.index(groups[x.groups[0]].type), x.nodes, x.amounts),
        )

    found = in_equal_parts(job)
    if not found and usable and site.scheduler == "slurm" and site.nodes:
        found = list(_spread(groups, tuple(usable), job))
    if not found and usable and job.ran:
        # Its nodes have changed, or were counted otherwise. It takes all that they have.
        count = int(min(job.nodes or math.inf, _most_nodes(job)))
        cpus, memory = (_largest(_at(groups, usable), resource, count) for resource in (1, 2))
        if job.cpus > cpus or job.memory > memory:
            cut = job._replace(cpus=min(job.cpus, cpus), memory=min(job.memory, memory))
            return placements(site, partition, cut)
    return found


def _at(groups: Sequence[NodeGroup], indices: Iterable[int]) -> list[NodeGroup]:
    return [groups[index] for index in indices]


def _most_nodes(job: Shape) -> int:
    """Each of a job's nodes gives it a GPU, or a CPU if it needs none."""
    return max(math.ceil(job.gpus or job.cpus), 1)


def _even(groups: Sequence[NodeGroup], indices: tuple[int, ...], job: Shape) -> Placement | None:
    own = _at(groups, indices)

    def fewest(group: NodeGroup) -> int:
        parts = zip(job.amounts, size_of(group), strict=True)
        return max([1, *(math.ceil(asked / size - 1e-9) for asked, size in parts if asked)])

    counts = [min(int(job.nodes), _most_nodes(job))] if job.nodes else sorted(set(map(fewest, own)))
    for count in counts:
        if _most_nodes(job) >= count <= sum(x.count for x in own if fewest(x) <= count):
            return Placement(indices, count, job.amounts)
    return None


def _whole(groups: Sequence[NodeGroup], placement: Placement) -> Placement:
    group, count = groups[placement.groups[0]], placement.nodes
    amounts = count * group.gpus, count * (group.cpus or 0), count * (group.memory or 0)
    return placement._replace(amounts=amounts)


def _spread(
    groups: Sequence[NodeGroup], indices: tuple[int, ...], job: Shape
) -> Iterator[Placement]:
    """If its largest nodes together hold it. A node with two GPU types is one node of each."""
    count = int(job.nodes or _most_nodes(job))
    pools: dict[str | None, list[NodeGroup]] = {}
    for group in _at(groups, indices):
        pools.setdefault(group.type if job.ran else None, []).append(group)
    gpus = sum(_largest(pool, 0, count) for pool in pools.values())
    cpus, memory = (_largest(_at(groups, indices), resource, count) for resource in (1, 2))
    if job.gpus <= gpus and job.cpus <= cpus and job.memory <= memory:
        yield Placement(indices, SPREAD, job.amounts)


def _largest(groups: Sequence[NodeGroup], resource: int, count: int) -> float:
    total = 0.0
    for group in sorted(groups, key=lambda x: -size_of(x)[resource]):
        if taken := min(group.count, count):
            total, count = total + taken * size_of(group)[resource], count - taken
    return total
