"""Waiting jobs that will get whole nodes. Until one starts, squeue shows only what it asked for."""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.placement import usable_groups
from queuetune.simulator.model.sites.site_rules import NO_PARTITION, partitions_of
from queuetune.traces.queues.queue_state import SchedulerDownError
from queuetune.traces.queues.slurm_layout import Layout
from queuetune.traces.queues.slurm_rows import SEPARATOR, Amounts, Row, squeue_format, whole_of

# By column, the answers that mean whole nodes, and the others. From the release that has the
# first, the second says NO of any job.
_ANSWERS = {
    "Exclusive": (("NODE", "TOPO"), ("NO", "USER", "MCS")),
    "OverSubscribe": (("NO", "TOPO"), ("OK", "YES", "USER", "MCS")),
}


class WholeNodes:
    """For one reading of the cluster's settings. Slurm is asked about each job once."""

    def __init__(self, layout: Layout, squeue: Callable[..., str]) -> None:
        self._layout, self._squeue = layout, squeue
        self._columns = list(_ANSWERS)
        self._exclusive: dict[str, bool | None] = {}
        self._whole = lru_cache(4096)(self._on_whole_nodes)

    def learn(self, waiting: Iterable[tuple[Row, Amounts]]) -> None:
        """Ask Slurm, if there is a new job for which the answer would matter."""
        ids = {
            _key(row["id"])
            for row, asked in waiting
            if (found := self._whole(row["partition"], asked)) and not found[1]
        }
        known = self._exclusive if ids <= self._exclusive.keys() else self._exclusive | self._ask()
        self._exclusive = {id_: known.get(id_) for id_ in ids}

    def amounts(self, row: Row, asked: Amounts) -> Amounts:
        """What the waiting job will hold."""
        if not (found := self._whole(row["partition"], asked)):
            return asked
        whole, is_rule = found
        exclusive = is_rule or self._exclusive.get(_key(row["id"]))
        if exclusive is None:
            # No other job could use its nodes' GPUs without any of their memory.
            memory = self._layout.memory.get(row["partition"]) or math.inf
            exclusive = (asked.memory or 0) >= memory * (whole.nodes or 1)
        return whole if exclusive else asked

    def _on_whole_nodes(self, partitions: str, asked: Amounts) -> tuple[Amounts, bool] | None:
        """And whether its partitions give no less. None if it would then hold no more GPUs."""
        site = self._layout.site
        names = partitions_of(site, partitions)
        groups: list[NodeGroup] = [
            site.node_groups[index]
            for name in names
            for index in usable_groups(site, name, asked.gpu_type)
            if site.node_groups[index].gpus or not asked.gpus
        ]
        # A job that asks for no GPU is sure to hold some only where every node has them.
        if not (groups and (asked.gpus or self._layout.all_gpus.issuperset(names))):
            return None
        count = asked.nodes or 1
        holding = [group for group in groups if group.gpus * count >= asked.gpus]
        node = min(holding, key=_gpus) if holding else max(groups, key=_gpus)
        count = max(count, math.ceil(asked.gpus / node.gpus))
        count = max(count, math.ceil((asked.cpus or 0) / (node.cpus or math.inf)))
        if count * node.gpus == asked.gpus:
            return None
        cpus = count * node.cpus if node.cpus else asked.cpus
        whole = asked._replace(
            gpus=count * node.gpus, nodes=count if count > 1 else None, cpus=cpus
        )
        return whole, all(site.partitions.get(name, NO_PARTITION).exclusive for name in names)

    def _ask(self) -> dict[str, bool | None]:
        """Without an answer, jobs count as they ask. A column that this Slurm lacks is dropped."""
        separator = re.escape(SEPARATOR)
        for column in list(self._columns):
            whole, shared = _ANSWERS[column]
            try:
                text = self._squeue(squeue_format("JobArrayID", column))
            except (SchedulerDownError, InputError) as error:
                if "format" not in str(error).lower():
                    break
                text = "?"
            row = rf"^(\S+?){separator}({'|'.join((*whole, *shared))}){separator}$"
            if found := re.findall(row, text, re.MULTILINE):
                return {_key(id_): answer in whole for id_, answer in found}
            if not text.strip():
                break
            self._columns.remove(column)
        return {}


def _key(id_: str) -> str:
    """An array's tasks ask alike, but the parts of a heterogeneous job need not."""
    return whole_of(id_) if "_" in id_ else id_


def _gpus(group: NodeGroup) -> int:
    return group.gpus
