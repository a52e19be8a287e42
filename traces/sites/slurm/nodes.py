"""The cluster's nodes, and which of them GPU jobs compete for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from queuetune.base.errors import InputError, LimitError
from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.nodes import MAX_NODES
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.hardware import Hardware, hardware_of
from queuetune.traces.sites.slurm.rows import GPU, TYPED_GPU, Row, merged
from queuetune.traces.sites.slurm_dumps import DUMP

_OUT_OF_SERVICE = re.compile("down|drain|drng|fail|inval")
_DOWN = "Nodes that are out of service now count as working: {}."


@dataclass
class Node:
    row: Row
    has: Hardware
    partitions: set[str]


class Nodes:
    def __init__(self, dumps: Dumps, partitions: Mapping[str, Row], left_out: LeftOut) -> None:
        self._dumps, self._note = dumps, left_out.note
        self.all = self._listed()
        self.total = totals(self.all.values())
        self._join(partitions)
        # Slurm gives no job to a node that is in no partition.
        placed = {name: x for name, x in self.all.items() if x.partitions} or self.all
        with_gpus = [node for node in placed.values() if node.has.gpus]
        if not with_gpus:
            problem = "No node has GPUs in its GRES" if self.all else "No nodes are listed"
            raise InputError(f"{problem}. On the GPU cluster, run: {DUMP}")
        self.gpu_partitions = {name for node in with_gpus for name in node.partitions}
        self.kept = {
            name: node
            for name, node in placed.items()
            if node.has.gpus or (self._cpus(node) and node.partitions & self.gpu_partitions)
        }
        self.others = [node for name, node in self.all.items() if name not in self.kept]
        # On a part of its nodes, a partition's jobs would form a queue that never was.
        partial = {name for node in self.others for name in node.partitions} - self.gpu_partitions
        self.partitions = {name for x in self.kept.values() for name in x.partitions} - partial
        self._note_kept()

    def groups(self, reservations: Mapping[str, Sequence[str]]) -> list[dict[str, Any]]:
        """`reservations` are by node. Slurm tries the nodes of the least weight first."""
        counts = Counter(
            (
                *(gpus, kind, self._cpus(node), self._memory(node)),
                tuple(sorted(node.partitions & self.partitions)),
                tuple(reservations.get(name, ())),
            )
            for name, node in sorted(self.kept.items(), key=lambda item: item[1].has.weight)
            for kind, gpus in node.has.gpus or [(None, 0)]
        )
        fields = ("gpus", "type", "cpus", "memory", "partitions", "reservations")
        return [dict(zip(fields, key, strict=True), count=count) for key, count in counts.items()]

    def elsewhere(self, partitions: Mapping[str, Row]) -> dict[str, float]:
        """A partition's totals tell of nodes that the dumps may not list."""
        apart = [row for name, row in partitions.items() if name not in self.gpu_partitions]
        shared = [x for x in self.kept.values() if x.partitions - self.gpu_partitions]
        listed = {"nodes": len(self.others), "cpus": totals(self.others).get("cpu", 0)}
        twice = {"nodes": len(shared), "cpus": totals(shared).get("cpu", 0)}
        return {
            ours: max(
                [listed[ours], *(x.amounts("TRES").get(name, 0) - twice[ours] for x in apart)]
            )
            for ours, name in (("nodes", "node"), ("cpus", "cpu"))
        }

    def of(self, partition: str) -> list[Node]:
        return [node for node in self.all.values() if partition in node.partitions]

    def _cpus(self, node: Node) -> float | None:
        return node.has.cpus if "cpu" in self._consumed else None

    def _memory(self, node: Node) -> float | None:
        return node.has.memory if "memory" in self._consumed else None

    def _listed(self) -> dict[str, Node]:
        dumps, rows = self._dumps, defaultdict[str, list[Row]](list)
        self._consumed = consumed(dumps)
        for row in (*dumps.rows["printed node"], *dumps.rows["sinfo"], *dumps.rows["written node"]):
            names = row["NodeName"] or row["nodelist"] or row["hostnames"]
            for name in dumps.hostlists.expand(names, row.where):
                rows[name].append(row)
            if len(rows) > MAX_NODES:
                raise LimitError(f"{row.where}: a cluster has at most {MAX_NODES:,} nodes.")
        types = self._types_in_gres_conf()
        alike: dict[tuple[object, ...], tuple[Row, Hardware]] = {}
        nodes = {}
        for name, own in rows.items():
            current_stop().check()
            given = types.get(name) or types.get("", set())
            kind = next(iter(given)) if len(given) == 1 else ""
            if (key := (kind, *map(id, own))) not in alike:
                alike[key] = (row := merged(own)), hardware_of(row, kind, dumps.hostlists)
            row, has = alike[key]
            if not row["State"].lower().startswith("futu"):
                lists = ((x["partition"] or x["Partitions"]).replace("*", "") for x in own)
                nodes[name] = Node(row, has, {x for names in lists for x in names.split(",") if x})
        return nodes

    def _types_in_gres_conf(self) -> dict[str, set[str]]:
        """By node. Under the empty name are those of the lines that hold for every node."""
        types = defaultdict(set)
        for row in self._dumps.rows["gres"]:
            if row["Name"].lower() == "gpu":
                for name in self._dumps.hostlists.expand(row["NodeName"], row.where) or [""]:
                    types[name].add(row["Type"].lower())
        return types

    def _join(self, partitions: Mapping[str, Row]) -> None:
        """Put the nodes that do not name their own partitions into those that name them."""
        unplaced = {name for name, node in self.all.items() if not node.partitions}
        if not unplaced:
            return
        lists, sets = self._dumps.hostlists, self._dumps.by_name("NodeSet", "node set")

        def members(row: Row) -> list[str]:
            names = lists.expand(row["Nodes"], row.where)
            if row["Feature"] or row["Nodes"].upper() == "ALL":
                lists.count(len(self.all), row.where)
            if row["Nodes"].upper() == "ALL":
                return list(self.all)
            if feature := row["Feature"].lower():
                names += (name for name, node in self.all.items() if feature in node.has.features)
            return names

        for partition, row in partitions.items():
            for entry in members(row):
                for name in members(sets[entry]) if entry in sets else [entry]:
                    if name in unplaced:
                        self.all[name].partitions.add(partition)

    def _note_kept(self) -> None:
        dumps = self._dumps
        for row in dumps.rows["down nodes"]:
            names = dumps.hostlists.expand(row["DownNodes"], row.where)
            if down := [name for name in names if name in self.kept]:
                self._note(_DOWN, *down)
        for name, node in self.kept.items():
            state = node.row["State"].lower()
            state = state.replace("powered_down", "").replace("powering_down", "")
            if _OUT_OF_SERVICE.search(state) or (
                "maint" in state and not dumps.rows["reservation"]
            ):
                self._note(_DOWN, name)
            if len(node.has.gpus) > 1:
                self._note(
                    "A node with two GPU types counts as one node of each, "
                    "each with all of its CPUs and memory: {}.",
                    name,
                )
            if node.has.uneven:
                self._note(
                    "sinfo gave only the least CPUs or memory of {}, so those hold no job back "
                    "there. Give it -N.",
                    name,
                )
        if len({node.has.weight for node in self.kept.values()}) > 1:
            self._note("Nodes differ in Weight: in the model, a job takes the fullest that fits.")


def totals(nodes: Iterable[Node]) -> dict[str, float]:
    """By Slurm's names for resources."""
    amounts = defaultdict[str, float](float)
    for node in nodes:
        amounts["cpu"] += node.has.cpus or 0
        amounts["mem"] += node.has.memory or 0
        for kind, gpus in node.has.gpus:
            amounts[GPU] += gpus
            amounts[f"{TYPED_GPU}{kind}"] += gpus
    return amounts


def consumed(dumps: Dumps) -> set[str]:
    """Which of `cpu` and `memory` a job takes from a node, so that no other job can have it."""
    words = [x for x in dumps.words("SelectTypeParameters") if re.match("cr_(c[op]|so|me)", x)]
    words = [word for word in words if "dist" not in word]
    if dumps.text("SelectType") == "select/linear":
        return {"cpu", "memory"} if "cr_memory" in words else {"cpu"}
    if words == ["cr_memory"]:
        return {"memory"}
    unsaid = not dumps.text("SelectTypeParameters")
    return {"cpu", "memory"} if unsaid or any(x.endswith("memory") for x in words) else {"cpu"}
