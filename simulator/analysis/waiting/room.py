"""When the nodes that a job may use had no room for it."""

from collections import Counter
from functools import cache, lru_cache, partial, reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.simulator.analysis.waiting.schedule import Schedule, numbered
from queuetune.simulator.analysis.waiting.seating import UNITS, Changes, Layout, Need, Seating
from queuetune.simulator.analysis.waiting.spans import NEVER, SLACK, Level, Spans
from queuetune.simulator.analysis.waiting.team_quotas import KueueQuotas
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.placement import (
    SPREAD,
    Shape,
    placements,
    size_of,
    usable_groups,
)
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import partitions_of
from queuetune.simulator.model.sites.team_rules import as_seated

_Demand = tuple[int, float, float]
"""The units, CPUs and memory that a job takes on one node."""


class Shortage(NamedTuple):
    """For one shape of job."""

    full: Spans
    """Too few GPUs were free."""
    blocked: Spans
    """That, or else they were not on few enough nodes, or those lacked the CPUs or memory."""
    groups: frozenset[int]


class Room:
    """On Kueue, a job's flavours decide which GPU types it may use."""

    def __init__(self, schedule: Schedule, site: Site, quotas: KueueQuotas | None = None) -> None:
        seated = cache(partial(as_seated, site))
        types_of = quotas.types_open_to if quotas else lambda job: (seated(job.shape).gpu_type,)
        self._site, self._jobs = _with_like_nodes_together(site), schedule.jobs
        self.groups = self._site.node_groups
        self._shared = site.sizes_nodes
        partitions, need = cache(lambda x: tuple(partitions_of(site, x))), cache(self._need)
        shapes, of_job = schedule.sorted_by(
            lambda job: (partitions(job.partition), types_of(job), seated(job.shape))
        )
        found = [need(*shape) for shape in shapes]
        self.needs, index = numbered(each for each, _ in found)
        self.of_job = index[of_job]
        self.misfits: Flags = np.array([not fits for _, fits in found])[of_job]
        """The jobs that the site's nodes could never hold."""
        held, held_by = self.needs, self.of_job
        if quotas and len(self.groups) > 1:
            pairs, held_by = numbered(zip(of_job.tolist(), quotas.types_taken(), strict=True))
            held = [need(shapes[at][0], (own,), shapes[at][2])[0] for at, own in pairs]
        whole = not self._shared and all(map(self._takes_whole_nodes, held))
        self._divisible = not site.nodes or whole
        if self._divisible and all(len(each.groups) == 1 for each in held):
            group = np.array([x.groups[0] for x in held])[held_by]
            units = np.array([x.gpus for x in held])[held_by] * UNITS
            self._changes = Changes(
                np.concatenate([schedule.start, schedule.end]),
                np.tile(group, 2),
                np.concatenate([units, -units]),
                np.zeros(2 * len(units)),
                np.zeros((0, 2 * len(units))),
            )
        else:
            self._changes = Seating(self.groups, self._divisible).replay(schedule, held, held_by)
        self._within = lru_cache(2)(self._changes_within)
        self._used, self._spoilt = cache(self._used_of), lru_cache(64)(self._spoilt_of)

    def shortage(self, need: Need) -> Shortage:
        full = self.too_few(need.groups, need.gpus) if need.gpus else NEVER
        ways = [self._no_room(layout, need.gpus) for layout in need.layouts]
        blocked = full if all(x is full for x in ways) else Spans.any_of([full, reduce(and_, ways)])
        return Shortage(full, blocked, frozenset(need.groups))

    def too_few(self, groups: tuple[int, ...], gpus: float) -> Spans:
        there = sum(self.groups[i].count * self.groups[i].gpus for i in groups)
        return self._used(groups).above(there - gpus)

    def stranded(self) -> Level | None:
        """The free GPUs of nodes that lacked the CPUs or memory for a median job's GPU."""
        jobs, (moment, group, before, after, beside) = self._jobs.gpu_jobs, self._changes
        if not self._shared:
            return None
        usual = [np.median(np.nan_to_num(x / jobs.gpus)) for x in (jobs.cpus, jobs.memory)]
        wanted = np.minimum(usual, [size_of(x)[1:] for x in self.groups])[group].T
        then, now = (
            np.where((spare + SLACK < wanted).any(axis=0), np.maximum(free, 0), 0)
            for free, spare in ((before, beside[:2]), (after, beside[2:]))
        )
        return Level(moment, (now - then) / UNITS)

    def _need(
        self, partitions: tuple[str, ...], types: tuple[str, ...], job: Shape
    ) -> tuple[Need, bool]:
        """And whether any nodes take it. If none do, it did run somewhere, so it may use all."""
        site, ways = self._site, [(x, y) for x in partitions for y in types]
        groups = {group for way in ways for group in usable_groups(site, *way)}
        found = [
            x for name, kind in ways for x in placements(site, name, job._replace(gpu_type=kind))
        ]
        layouts = (
            Layout(indices, count, round(gpus * UNITS) // count, cpus / count, memory / count)
            for indices, count, (gpus, cpus, memory) in found
            if count != SPREAD
        )
        usable = tuple(sorted(groups) or range(len(self.groups)))
        gpus, *beside = min((each.amounts for each in found), default=job.amounts)
        return Need(gpus, usable, tuple(dict.fromkeys(layouts)), *beside), bool(found)

    def _takes_whole_nodes(self, need: Need) -> bool:
        return all(self.groups[i].gpus * UNITS == x.each for x in need.layouts for i in x.groups)

    def _no_room(self, layout: Layout, gpus: float) -> Spans:
        if self._divisible:
            return self.too_few(layout.groups, gpus)
        each, cpus, memory = demand = layout[2:]
        large_enough = sum(
            x.count
            for x in (self.groups[index] for index in layout.groups)
            if x.gpus * UNITS >= each and min(np.subtract(size_of(x)[1:], (cpus, memory))) > -SLACK
        )
        return self._spoilt(layout.groups, demand).above(large_enough - layout.nodes)

    def _used_of(self, groups: tuple[int, ...]) -> Level:
        moment, _, before, after, _ = self._within(groups)
        return Level(moment, (before - after) / UNITS)

    def _spoilt_of(self, groups: tuple[int, ...], demand: _Demand) -> Level:
        """How many nodes had less than this free, though they have as much."""
        (moment, _, before, after, beside), (each, cpus, memory) = self._within(groups), demand
        had, has = before >= each, after >= each
        if self._shared:
            had &= (beside[0] >= cpus - SLACK) & (beside[1] >= memory - SLACK)
            has &= (beside[2] >= cpus - SLACK) & (beside[3] >= memory - SLACK)
        rows = np.flatnonzero(had != has)
        return Level(moment[rows], np.where(had[rows], 1.0, -1.0))

    def _changes_within(self, groups: tuple[int, ...]) -> Changes:
        own = np.isin(np.arange(len(self.groups)), groups)[self._changes.group]
        return Changes._make(np.ascontiguousarray(column[..., own]) for column in self._changes)


def _with_like_nodes_together(site: Site) -> Site:
    """Only the nodes in service, in as few groups as they allow."""
    if not site.nodes:
        return Site(gpus=site.node_groups[0].gpus)
    counts: Counter[NodeGroup] = Counter()
    for group in site.node_groups:
        counts[group.replace(count=1, partitions=sorted(group.partitions))] += group.count
    nodes = tuple(group.replace(count=count) for group, count in counts.items())
    return site.replace(nodes=nodes, gpus=None, out_of_service=0)
