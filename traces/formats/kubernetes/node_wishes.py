"""Which nodes a pod will run on, and so which of Kueue's flavours it can be given."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.tables.json_records import Node

# Nearly every node has the same, or no flavour goes by them.
_IDLE_LABEL = re.compile(r"(beta\.)?kubernetes\.io/(os|hostname)|nvidia\.com/gpu\.present")


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    value: str | None
    """None for any."""
    effect: str

    def covers(self, taint: Taint) -> bool:
        named = self.key in ("", taint.key) and self.value in (None, taint.value)
        return named and self.effect in ("", taint.effect)


class Requirement(NamedTuple):
    label: str
    operator: str
    values: tuple[str, ...]

    def allows(self, value: str) -> bool:
        if self.operator in ("gt", "lt"):
            if not all(re.fullmatch("-?[0-9]{1,19}", x) for x in (value, *self.values)):
                return False
            sign = 1 if self.operator == "gt" else -1
            return all(sign * int(value) > sign * int(bound) for bound in self.values)
        listed = value in self.values
        return {"in": listed, "notin": not listed, "exists": True}.get(self.operator, False)


def labels_in(labels: Node) -> dict[str, str]:
    return {name: labels[name].text() for name in labels.names()}


def taints_in(taints: Node) -> list[Taint]:
    """Those that keep pods away."""
    found = (Taint(*(each[name].text() for name in Taint._fields)) for each in taints.each())
    return [taint for taint in found if taint.effect in ("NoSchedule", "NoExecute")]


def tolerations_in(tolerations: Node) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(
            each["key"].text(),
            None if each["operator"].is_word("Exists") else each["value"].text(),
            each["effect"].text(),
        )
        for each in tolerations.each()
    )


def tolerated(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> bool:
    return all(any(each.covers(taint) for each in tolerations) for taint in taints)


class ResourceFlavor(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: list[Taint]
    tolerations: tuple[Toleration, ...]
    """Kueue gives them to the pods that it admits."""

    @classmethod
    def of(cls, item: Node) -> "ResourceFlavor":
        spec = item["spec"]
        return cls(
            item["metadata"]["name"].text(),
            labels_in(spec["nodeLabels"]),
            taints_in(spec["nodeTaints"]),
            tolerations_in(spec["tolerations"]),
        )


class NodeWishes(NamedTuple):
    terms: tuple[tuple[Requirement, ...], ...]
    """All of some one term must hold."""
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, pod: Node) -> "NodeWishes":
        spec = pod["spec"]
        selector = [Requirement(x, "in", (y,)) for x, y in labels_in(spec["nodeSelector"]).items()]
        required = spec["affinity"]["nodeAffinity"][
            "requiredDuringSchedulingIgnoredDuringExecution"
        ]
        terms = tuple(
            (*selector, *map(_requirement, term["matchExpressions"].each()))
            for term in required["nodeSelectorTerms"].each()
        )
        return cls(terms or (tuple(selector),), tolerations_in(spec["tolerations"]))

    def accepts(self, flavour: ResourceFlavor) -> bool:
        """Kueue passes over the labels that a flavour does not have."""
        labels = flavour.labels
        return tolerated(flavour.taints, self.tolerations + flavour.tolerations) and any(
            all(each.allows(labels[each.label]) for each in term if each.label in labels)
            for term in self.terms
        )

    def as_gpu_type(self) -> str:
        """The labels that every term asks for, as `label=value` with commas between them."""
        wanted = [
            {x.label: x.values for x in reversed(term) if x.operator == "in"} for term in self.terms
        ]
        labels = set(wanted[0]).intersection(*wanted)
        pairs = {(x, y) for term in wanted for x in labels for y in term[x]}
        return ",".join(
            f"{x}={y}" for x, y in sorted(pairs) if not _IDLE_LABEL.fullmatch(x)
        ).lower()


def _requirement(expression: Node) -> Requirement:
    values = tuple(each.text() for each in expression["values"].each())
    return Requirement(expression["key"].text(), expression["operator"].word(), values)


class Flavours:
    """Those that a listing holds, which tell where a job that is not admitted could go."""

    def __init__(self, counter: GpuCounter) -> None:
        self._counter = counter
        self._listed: dict[str, ResourceFlavor] = {}
        self._offered: dict[bool, set[str]] = {True: set(), False: set()}
        """By whether it is for GPUs, or else for CPUs."""

    def note(self, kind: str, item: Node) -> None:
        if kind == "ResourceFlavor":
            flavour = ResourceFlavor.of(item)
            self._listed[flavour.name] = flavour
        for group in item["spec"]["resourceGroups"].each() if kind == "ClusterQueue" else ():
            for offer in group["flavors"].each():
                for name in (each["name"].text() for each in offer["resources"].each()):
                    if name == "cpu" or self._counter.is_gpu(name):
                        self._offered[name != "cpu"].add(offer["name"].text())

    def gpu_type(self, pods: Sequence[NodeWishes], has_gpus: bool, named: str) -> str:
        """`named` is the model that the job names itself, if any."""
        offered = self._offered[has_gpus]
        flavours = [x for name, x in self._listed.items() if name in offered or not offered]
        accepted = [x.name for x in flavours if all(pod.accepts(x) for pod in pods)]
        if 0 < len(accepted) < len(flavours):
            return ",".join(accepted)
        asked = {pod.as_gpu_type() for pod in pods} - {""}
        return named or (asked.pop() if len(asked) == 1 else "")
