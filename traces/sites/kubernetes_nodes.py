"""The nodes in a Kubernetes dump, and a site's groups of them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from queuetune.traces.formats.kubernetes.accelerators import quantity
from queuetune.traces.formats.kubernetes.node_wishes import Taint, labels_in, taints_in
from queuetune.traces.formats.kubernetes.pod_sizes import RESOURCE_NAMES, Size, amount_in
from queuetune.traces.sites.kubernetes_objects import Objects, name_of, reading
from queuetune.traces.tables.json_records import Node

KEPT_OFF = (
    "Jobs without GPUs that tolerate the GPU nodes' taints: they run elsewhere, unless they ask "
    "for a GPU type or its flavour."
)


class Machine(NamedTuple):
    """A node, or its part for one GPU model."""

    name: str
    labels: dict[str, str]
    taints: list[Taint]
    size: Size
    gpus: int = 0
    model: str = ""
    """The one that the name of its resource gives."""
    resource: str = ""


def machines_in(objects: Objects) -> list[Machine]:
    """Those that take new pods."""
    found = []
    for node in objects.of("Node"):
        with reading(node):
            found += _machines(objects, node)
    if any(each.gpus and any(each.size) for each in found):
        objects.leave_out(
            "Pods that no queue admits, such as a DaemonSet's: jobs may use all of a node's "
            "allocatable CPUs and memory."
        )
    return found


def _machines(objects: Objects, node: Node) -> list[Machine]:
    name, amounts = name_of(node), node["status"]["allocatable"] or node["status"]["capacity"]
    kinds = objects.gpu_kinds(amounts)
    gpus = {model: n for model, x in kinds.items() if (n := math.floor(quantity(amounts[x])))}
    if node["spec"]["unschedulable"].value is True:
        if gpus:
            objects.leave_out("Cordoned nodes are left out: {}.", name)
        return []
    if len(gpus) > 1:
        objects.leave_out("Nodes with several GPU models count as one node for each: {}.", name)
    size = Size(*(amount_in(amounts[x], x) for x in RESOURCE_NAMES.values()))
    labels, taints = labels_in(node["metadata"]["labels"]), taints_in(node["spec"]["taints"])
    return [
        Machine(name, labels, taints, size.times(n / sum(gpus.values())), n, model, kinds[model])
        for model, n in gpus.items()
    ] or [Machine(name, labels, taints, size)]


def open_cpu_nodes(machines: list[Machine]) -> list[Machine]:
    """Where jobs without GPUs run if they may run anywhere, and if nodes' sizes are known."""
    sized = any(each.gpus and any(each.size) for each in machines)
    return [x for x in machines if sized and x.size.cpus and not (x.gpus or x.taints)]


def node_groups(typed: Iterable[tuple[Machine, str | None]]) -> list[dict[str, Any]]:
    """Those without GPUs come first, so that jobs without any fill them first."""
    alike = defaultdict(list)
    for each, kind in sorted(typed, key=lambda pair: pair[0].gpus > 0):
        # Machines of one make differ by some pages of memory.
        alike[each.gpus, kind, each.size.cpus, round(each.size.memory / 1024)].append(each.size)
    return [
        {
            "count": len(sizes),
            "gpus": gpus,
            "type": kind,
            "cpus": cpus or None,
            "memory": math.ceil(max(size.memory for size in sizes)) or None,
        }
        for (gpus, kind, cpus, _), sizes in alike.items()
    ]
