"""The CPUs and memory that Kubernetes sets aside for a pod."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from queuetune.base.errors import InputError
from queuetune.traces.formats.kubernetes.accelerators import quantity
from queuetune.traces.tables.json_records import Node

RESOURCE_NAMES = {"cpus": "cpu", "memory": "memory"}
"""Kubernetes' name for each of ours."""


class Size(NamedTuple):
    """What is not asked for is 0, and what cannot be read is NaN."""

    cpus: float = 0
    memory: float = 0
    """In MiB."""

    def times(self, count: float) -> "Size":
        return Size(count * self.cpus, count * self.memory)


def amount_in(written: Node, name: str) -> float:
    """Of a quantity of `cpu`, or of `memory` in MiB."""
    return quantity(written) / (2**20 if name == "memory" else 1)


def total_size(parts: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(Size(), *parts, strict=True)))


def size_in(amounts: Node) -> Size:
    """Of a map such as an admission's `resourceUsage`."""
    try:
        return Size(*(amount_in(amounts[name], name) for name in RESOURCE_NAMES.values()))
    except InputError:
        return Size(math.nan, math.nan)


def pod_size(pod: Node) -> Size:
    """For a Pod, or a template of one."""
    return Size(*(_of_pod(pod["spec"], name) for name in RESOURCE_NAMES.values()))


def _of_pod(spec: Node, name: str) -> float:
    try:
        sidecars = peak = 0.0
        for container in spec["initContainers"].each():
            peak = max(peak, sidecars + (own := _requested(container, name)))
            sidecars += own if container["restartPolicy"].is_word("Always") else 0
        peak = max(peak, sidecars + sum(_requested(x, name) for x in spec["containers"].each()))
        # The pod's own request goes before its containers', and theirs before its own limit.
        if spec["resources"]["requests"][name].value is not None or not peak:
            peak = _requested(spec, name)
        return peak + amount_in(spec["overhead"][name], name)
    except InputError:
        # Jobs can be replayed without it.
        return math.nan


def _requested(owner: Node, name: str) -> float:
    """A limit stands in for a request that is left out."""
    request, limit = (owner["resources"][part][name] for part in ("requests", "limits"))
    return amount_in(limit if request.value is None else request, name)
