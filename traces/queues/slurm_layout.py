"""A running Slurm's nodes and partitions, and the part of them that is watched."""

import re
from collections.abc import Collection
from typing import NamedTuple

from queuetune.base.errors import InputError
from queuetune.base.words import listed
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.queues.slurm_commands import dump_slurm, slurm_config
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.assembly import site_from
from queuetune.traces.sites.slurm.files import File, gather
from queuetune.traces.sites.slurm.nodes import Nodes, consumed
from queuetune.traces.sites.slurm.partitions import partition_rows

DEFAULT_TIMEOUT = 120.0


class Layout(NamedTuple):
    site: Site
    memory: dict[str, float]
    """Of an average node of each partition, if jobs take memory from each other."""
    all_gpus: frozenset[str]
    """The partitions in which every node has GPUs."""


def present_site(partitions: Collection[str] = ()) -> Site:
    """With only the nodes of these partitions, if any are named."""
    config = slurm_config(DEFAULT_TIMEOUT)
    if why := unrecorded_gpus(config):
        raise InputError(why)
    return part_of(read_layout(config, DEFAULT_TIMEOUT).site, partitions)


def unrecorded_gpus(config: str) -> str | None:
    recorded = re.search(r"^AccountingStorageTRES\s*=(.*)", config, re.MULTILINE)
    if recorded and "gres/gpu" not in recorded[1]:
        return "Slurm does not record GPUs. Add gres/gpu to AccountingStorageTRES in slurm.conf."
    return None


def read_layout(config: str, timeout: float) -> Layout:
    dumps = gather([File("The dump", dump_slurm(config, timeout))])
    site, rows, memory = site_from(dumps), partition_rows(dumps), {}
    nodes = Nodes(dumps, rows, LeftOut())
    bare = {name for node in nodes.all.values() if not node.has.gpus for name in node.partitions}
    if "memory" in consumed(dumps):
        totals = {name: row.amounts("TRES") for name, row in rows.items()}
        memory = {name: x.get("mem", 0) / x["node"] for name, x in totals.items() if x.get("node")}
    return Layout(site, memory, frozenset(nodes.gpu_partitions - bare))


def part_of(site: Site, partitions: Collection[str]) -> Site:
    if not partitions:
        return site
    nodes = [group for group in site.nodes if {*partitions} & {*group.partitions}]
    if unknown := {*partitions} - {x for y in nodes if y.gpus for x in y.partitions}:
        known = listed(sorted(name for group in site.gpu_nodes for name in group.partitions))
        raise InputError(f"Slurm has no partition {min(unknown)!r} with GPUs. Choose from {known}.")
    # A reservation that no node names would take them all.
    gone = {name for group in site.nodes for name in group.reservations}
    gone -= {name for group in nodes for name in group.reservations}
    reservations = [each for each in site.reservations if each.name not in gone]
    return site.replace(nodes=nodes, gpus=None, reservations=reservations)


def sharing(site: Site, partitions: Collection[str]) -> set[str]:
    """These, and all whose jobs may take their GPU nodes, directly or by way of a third."""
    found = {*partitions}
    while more := _beside(site, found) - found:
        found |= more
    return found


def within(site: Site, partitions: Collection[str]) -> set[str]:
    """These, and those that share their GPU nodes and have no others."""
    elsewhere = (x for x in site.gpu_nodes if not {*partitions} & {*x.partitions})
    return {*partitions} | _beside(site, partitions) - {x for y in elsewhere for x in y.partitions}


def _beside(site: Site, partitions: Collection[str]) -> set[str]:
    groups = (x for x in site.gpu_nodes if {*partitions} & {*x.partitions})
    return {name for group in groups for name in group.partitions}
