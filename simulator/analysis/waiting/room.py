"""When the nodes that a job may use had no room for it."""

from collections import Counter
from functools import cache, lru_cache, reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.simulator.analysis.waiting.schedule import Schedule, numbered
from queuetune.simulator.analysis.waiting.seating import UNITS, Changes, Layout, Need, Seating
from queuetune.simulator.analysis.waiting.spans import Level, Spans
from queuetune.simulator.analysis.waiting.team_quotas import KueueQuotas
from queuetune.simulator.model.sites.site import NodeGroup, Site
from queuetune.simulator.model.sites.site_rules import job_rules, placements, usable_groups


class Shortage(NamedTuple):
    """For one shape of job."""

    full: Spans
    """Too few GPUs were free."""
    blocked: Spans
    """That, or else they were not on few enough nodes."""
    groups: frozenset[int]


class Room:
    """On Kueue, a job's flavours decide which GPU types it may use."""

    def __init__(self, schedule: Schedule, site: Site, quotas: KueueQuotas | None = None) -> None:
        types_of = quotas.types_open_to if quotas else lambda job: (job.gpu_type,)
        self._site = _with_like_nodes_together(site)
        self._groups = self._site.node_groups
        partition, need = cache(lambda x: job_rules(site, partition=x).partition), cache(self._need)
        shapes, of_job = schedule.sorted_by(
            lambda job: (partition(job.partition), types_of(job), job.gpus, job.nodes)
        )
        self.needs, index = numbered(need(*shape) for shape in shapes)
        self.of_job = index[of_job]
        self.misfits: Flags = np.array([not each.layouts for each in self.needs])[self.of_job]
        """The jobs that the site's nodes could never hold."""
        held, held_by = self.needs, self.of_job
        if quotas and len(self._groups) > 1:
            pairs, held_by = numbered(zip(of_job.tolist(), quotas.types_taken(), strict=True))
            held = [need(shapes[at][0], (own,), *shapes[at][2:]) for at, own in pairs]
        self._divisible = not site.nodes or all(map(self._takes_whole_nodes, held))
        if self._divisible and all(len(each.groups) == 1 for each in held):
            group, units = (
                np.array([x.groups[0] for x in held])[held_by],
                schedule.jobs.gpus * UNITS,
            )
            self._changes = Changes(
                np.concatenate([schedule.start, schedule.end]),
                np.tile(group, 2),
                np.concatenate([units, -units]),
                np.zeros(2 * len(units)),
            )
        else:
            self._changes = Seating(self._groups, self._divisible).replay(schedule, held, held_by)
        self._within = lru_cache(2)(self._changes_within)
        self._used, self._spoilt = cache(self._used_of), cache(self._spoilt_of)

    def shortage(self, need: Need) -> Shortage:
        full = self._too_few(need.groups, need.gpus)
        ways = [self._no_room(layout, need.gpus) for layout in need.layouts]
        blocked = full if all(x is full for x in ways) else Spans.any_of([full, reduce(and_, ways)])
        return Shortage(full, blocked, frozenset(need.groups))

    def _need(self, partition: str, types: tuple[str, ...], gpus: float, nodes: float) -> Need:
        """A job that no node takes did run somewhere, so it may use them all."""
        site = self._site
        groups = {group for each in types for group in usable_groups(site, partition, each)}
        layouts = (
            Layout(tuple(indices), count, round(gpus * UNITS) // count)
            for each in types
            for indices, count in placements(site, partition, each, gpus, nodes)
        )
        usable = sorted(groups) or range(len(self._groups))
        return Need(gpus, tuple(usable), tuple(dict.fromkeys(layouts)))

    def _takes_whole_nodes(self, need: Need) -> bool:
        return all(self._groups[i].gpus * UNITS == x.each for x in need.layouts for i in x.groups)

    def _too_few(self, groups: tuple[int, ...], gpus: float) -> Spans:
        there = sum(self._groups[i].count * self._groups[i].gpus for i in groups)
        return self._used(groups).above(there - gpus)

    def _no_room(self, layout: Layout, gpus: float) -> Spans:
        if self._divisible:
            return self._too_few(layout.groups, gpus)
        groups = (self._groups[index] for index in layout.groups)
        large_enough = sum(x.count for x in groups if x.gpus * UNITS >= layout.each)
        return self._spoilt(layout.groups, layout.each).above(large_enough - layout.nodes)

    def _used_of(self, groups: tuple[int, ...]) -> Level:
        moment, _, before, after = self._within(groups)
        return Level(moment, (before - after) / UNITS)

    def _spoilt_of(self, groups: tuple[int, ...], each: int) -> Level:
        """How many nodes had fewer than `each` units free, though they have as many."""
        moment, _, before, after = self._within(groups)
        had = before >= each
        rows = np.flatnonzero(had != (after >= each))
        return Level(moment[rows], np.where(had[rows], 1.0, -1.0))

    def _changes_within(self, groups: tuple[int, ...]) -> Changes:
        own = np.isin(np.arange(len(self._groups)), groups)[self._changes.group]
        moment, group, before, after = self._changes
        return Changes(moment[own], group[own], before[own], after[own])


def _with_like_nodes_together(site: Site) -> Site:
    """Only the nodes in service, in as few groups as they allow."""
    if not site.nodes:
        return Site(gpus=site.node_groups[0].gpus)
    counts: Counter[NodeGroup] = Counter()
    for group in site.node_groups:
        counts[group.replace(count=1, partitions=sorted(group.partitions))] += group.count
    return Site(nodes=tuple(group.replace(count=count) for group, count in counts.items()))
