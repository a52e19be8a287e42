"""Kueue's ResourceFlavors, and the nodes that each selects."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.team_queues import ClusterQueue, Cohort
from queuetune.traces.formats.kubernetes.accelerators import model_of
from queuetune.traces.formats.kubernetes.node_wishes import ResourceFlavor, tolerated
from queuetune.traces.sites.kubernetes_nodes import (
    KEPT_OFF,
    machines_in,
    node_groups,
    open_cpu_nodes,
)
from queuetune.traces.sites.kubernetes_objects import Objects, known, name_of, reading, type_keys

_SETTINGS = known("nodeLabels nodeTaints tolerations topologyName")
# A quota that is meant as no limit must not make the site too large.
_MOST_GPUS_WITHOUT_NODES = 10_000


class FlavourNodes:
    """A node's type is its GPU model, or its flavour's name where no model sets it apart."""

    def __init__(
        self,
        objects: Objects,
        owners: Sequence[ClusterQueue | Cohort],
        resources: Mapping[str, set[str]],
    ) -> None:
        """`resources` has the names of the GPU resources in each flavour that a queue lists."""
        self._objects, self._machines = objects, machines_in(objects)
        self._promised: Counter[str] = Counter()
        for owner in owners:
            self._promised.update({quota.flavour: quota.gpus for quota in owner.quotas})
        self._for_cpus = {quota.flavour for owner in owners for quota in owner.cpu_quotas}
        self._flavours = self._read(resources)
        self._models = {
            name: model_of(min(own)) for name, own in resources.items() if len(own) == 1
        }
        self._selected = {name: self._select(name) for name in self._flavours}
        self._with_gpus = [name for name in self._flavours if self._promised[name]]

    def _read(self, used: Mapping[str, set[str]]) -> dict[str, ResourceFlavor]:
        objects, flavours = self._objects, {}
        for item in objects.of("ResourceFlavor"):
            if (name := name_of(item)) not in used:
                continue
            with reading(item):
                flavours[name] = ResourceFlavor.of(item)
                objects.leave_out_unknown("ResourceFlavors", item["spec"], _SETTINGS)
            if flavours[name].taints:
                objects.leave_out(
                    "The taints of flavour {} keep out only the jobs of a history that lists the "
                    "ResourceFlavors too, or that names the flavours that jobs were given.",
                    name,
                )
            if item["spec"]["topologyName"]:
                objects.leave_out(
                    "The topology of flavour {}: any nodes may run a job together.", name
                )
        for name in sorted(self._promised.keys() - flavours.keys()):
            objects.leave_out(
                "The ResourceFlavor {} is not among the files, so its name is taken as its GPU "
                "type.",
                name,
            )
        return flavours

    def _select(self, name: str) -> set[int]:
        current_stop().check()
        labels, model = self._flavours[name].labels.items(), self._models.get(name)
        return {
            index
            for index, each in enumerate(self._machines)
            if labels <= each.labels.items() and (not model or each.model == model)
        }

    def _gpu_nodes(self, name: str) -> set[int]:
        current_stop().check()
        return {index for index in self._selected[name] if self._machines[index].gpus}

    def _gpu_type(self, name: str) -> str | None:
        labels = self._flavours[name].labels
        return next((labels[x].lower() for x in type_keys(labels)), self._models.get(name) or None)

    def _is_shared(self, name: str) -> bool:
        """Whether a job without GPUs that it admits can land on a GPU node."""
        flavour, nodes = self._flavours[name], self._gpu_nodes(name)
        if self._promised[name] and flavour.labels and nodes == self._selected[name]:
            return True
        taints = (taint for index in nodes for taint in self._machines[index].taints)
        return bool(nodes) and tolerated(taints, flavour.tolerations)

    def setup(self) -> dict[str, Any]:
        """The fields of a KueueSetup."""
        sized = any(each.gpus and any(each.size) for each in self._machines)
        flavours = [
            {
                "name": name,
                "gpu_type": self._gpu_type(name),
                "labels": self._labels(name),
                "shared_nodes": not sized or self._is_shared(name),
            }
            for name in self._flavours
        ]
        tainted = sized and any(each.gpus and each.taints for each in self._machines)
        if tainted:
            self._objects.leave_out(KEPT_OFF)
        apart = any(x["name"] in self._for_cpus and not x["shared_nodes"] for x in flavours)
        return {"flavours": flavours, "shared_nodes": not (tainted or apart)}

    def _labels(self, name: str) -> dict[str, str]:
        """With the model that all its nodes have, since a job may ask for that."""
        own, nodes = dict(self._flavours[name].labels), self._gpu_nodes(name)
        if not (own and nodes):
            return own
        first = self._machines[min(nodes)].labels
        keys = [*type_keys(first), *(key for key in first if key.endswith("gpu-name"))]
        alike = (x for x in keys if all(self._machines[y].labels.get(x) == first[x] for y in nodes))
        return own | {key: first[key] for key in alike}

    def _node_type(self, name: str) -> str | None:
        kind, nodes = self._gpu_type(name), self._gpu_nodes(name)
        others = {x: self._gpu_nodes(x) for x in self._with_gpus if x != name}
        twins = [theirs for x, theirs in others.items() if self._gpu_type(x) == kind]
        if not self._flavours[name].labels or (kind and not (twins and all(twins))):
            return kind
        # A wider flavour with no type may use any node, so it loses nothing by this.
        apart = all(
            nodes.isdisjoint(theirs)
            or (not self._gpu_type(x) and (nodes < theirs or not self._flavours[x].labels))
            for x, theirs in others.items()
        )
        return name if apart else kind

    def nodes(self) -> list[dict[str, Any]]:
        """The site's groups. Empty if the dump has no GPU node."""
        types = {name: self._node_type(name) for name in self._with_gpus}
        of_node = {x: kind for name, kind in types.items() if kind for x in self._gpu_nodes(name)}
        keys = [key for each in self._flavours.values() for key in type_keys(each.labels)]
        offered = set().union(*map(self._gpu_nodes, self._with_gpus))
        # Where no flavour selects any, the dump's nodes were stripped of their labels.
        complete = offered and all(x in self._flavours for x, n in self._promised.items() if n)
        typed = []
        for index, each in enumerate(self._machines):
            labelled = (each.labels[key].lower() for key in keys if key in each.labels)
            kind = of_node.get(index) or next(labelled, None)
            if (
                each.gpus
                and complete
                and index not in offered
                and kind not in {*filter(None, types.values())}
            ):
                self._objects.leave_out(
                    "Nodes that no flavour selects are left out: {}.", each.name
                )
            elif each.gpus:
                typed.append((each, kind))
        if not typed:
            return []
        cpu_nodes = open_cpu_nodes(self._machines)
        reached = {
            x for name in self._flavours if self._is_shared(name) for x in self._selected[name]
        }
        names = {self._machines[index].name for index in reached}
        anywhere = self.setup()["shared_nodes"]
        typed += [(each, None) for each in cpu_nodes if anywhere or each.name in names]
        present = {kind for _, kind in typed}
        missing = {x: kind for x, kind in types.items() if kind and kind not in present}
        return node_groups(typed) + (self._pools(missing) if offered or any(present) else [])

    def _pools(self, types: Mapping[str, str]) -> list[dict[str, Any]]:
        """For flavours whose nodes an autoscaler had taken away when the dump was made."""
        gpus: Counter[str] = Counter()
        for name, kind in types.items():
            self._objects.leave_out(
                "No node of flavour {} is among the files, so its quotas count as one node.", name
            )
            gpus[kind] += math.ceil(self._promised[name])
        return [{"gpus": min(n, _MOST_GPUS_WITHOUT_NODES), "type": x} for x, n in gpus.items()]
