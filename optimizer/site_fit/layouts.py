"""The sizes and nodes that a cluster may have had."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from queuetune.base.arrays import Texts
from queuetune.optimizer.site_fit.record import Record, single_names
from queuetune.simulator.model.admission import never_admitted
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.targets import apportion
from queuetune.simulator.model.workload import Workload

_MOST_NODES = 2000
_MOST_PARTS = 16
# Peak use may be above the usual size: clusters lend and borrow nodes, and records overlap.
_SIZE_PERCENTILES = (100, 99, 95, 90)


def likely_sizes(record: Record, everyone: Workload) -> list[int]:
    """Largest first. None is too small for a job of `everyone`."""
    in_use = record.running(record.start, record.jobs.gpus)
    sizes = np.percentile(in_use, _SIZE_PERCENTILES, method="higher")
    return list(dict.fromkeys(math.ceil(max(size, everyone.gpus.max())) for size in sizes))


def likely_layouts(record: Record, gpus: int, everyone: Workload) -> list[Site]:
    """One pool, and then nodes: all alike, by GPU type and by partition. Each admits every job."""
    jobs = record.jobs
    drafts = [
        _nodes(gpus, _node_size(everyone), {}) if everyone.has("nodes") else [],
        _split(record, gpus, everyone, jobs.gpu_type, everyone.gpu_type, "type"),
        _split(record, gpus, everyone, jobs.partition, everyone.partition, "partitions"),
    ]
    sites = [
        Site.parse({"nodes": nodes})
        for nodes in drafts
        if 0 < sum(group["count"] for group in nodes) <= _MOST_NODES
    ]
    return [Site(gpus=gpus), *(site for site in sites if not never_admitted(everyone, site).any())]


def are_alike(nodes: Sequence[NodeGroup]) -> bool:
    """Whether any job may use any of them."""
    return not any(group.type or group.partitions for group in nodes)


def _split(
    record: Record, gpus: int, everyone: Workload, names: Texts, all_names: Texts, field: str
) -> list[dict[str, Any]]:
    """Nodes for each name, in proportion to its peak use."""
    parts = single_names(names)
    if not 2 <= len(parts) <= min(_MOST_PARTS, gpus):
        return []
    peaks = np.array(
        [
            record.running(record.start, record.jobs.gpus, np.flatnonzero(names == name)).max()
            for name in parts
        ]
    )
    groups = []
    for name, size in zip(parts, apportion(peaks / peaks.sum(), gpus, least=1), strict=True):
        node_size = _node_size(everyone.take(all_names == name))
        groups += _nodes(size, node_size, {field: name if field == "type" else [name]})
    return groups


def _node_size(jobs: Workload) -> int:
    """Where no job says how many nodes it took, nodes of one GPU behave as a pool."""
    return math.ceil(np.max(np.nan_to_num(jobs.gpus / jobs.nodes, nan=1)))


def _nodes(gpus: int, node_size: int, labels: dict[str, Any]) -> list[dict[str, Any]]:
    whole, rest = divmod(gpus, node_size)
    groups = ({"count": whole, "gpus": node_size}, {"count": 1, "gpus": rest})
    return [group | labels for group in groups if group["count"] and group["gpus"]]
