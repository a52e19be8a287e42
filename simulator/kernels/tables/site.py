"""A site's nodes, caps and calendar, and what they mean for each profile of a workload."""

import functools
import math
from collections import deque
from collections.abc import Iterable
from copy import copy
from typing import Self

import numpy as np

from queuetune.simulator.kernels.capacity.nodes import (
    ANY_TYPE,
    CHOICE,
    LAYOUT,
    SEAT,
    IntricateNodes,
    Nodes,
    Occupancy,
)
from queuetune.simulator.kernels.capacity.pool import Pool
from queuetune.simulator.kernels.memory import Capacity
from queuetune.simulator.kernels.state import BESIDE, Array, Jobs
from queuetune.simulator.kernels.tables.associations import Association, association_table
from queuetune.simulator.kernels.tables.calendar import calendar_of
from queuetune.simulator.kernels.tables.caps import CapTables
from queuetune.simulator.kernels.tables.profiles import Profile, Profiles
from queuetune.simulator.kernels.tables.units import UNLIMITED, all_in_units
from queuetune.simulator.model.admission import Request, obstacle
from queuetune.simulator.model.reach import reach_of
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.placement import (
    SPREAD,
    Placement,
    Shape,
    placements,
    size_of,
    usable_groups,
)
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import JobRules, job_rules, partitions_of
from queuetune.simulator.model.sites.team_rules import as_seated
from queuetune.simulator.model.workload import Workload

_REMEMBERED_CAPS = 8


def _caps_of(site: Site) -> tuple[object, ...]:
    return site.limits, site.accounts, site.qos, site.partitions


class SiteTables:
    """Jobs that name several partitions have a further profile for each one after the first."""

    def __init__(self, workload: Workload, settings: Settings) -> None:
        site, self.pooled = settings.cluster, settings.pooled
        self._origin = workload.submit_time[0]
        by_priority = site.scheduler != "slurm"
        self.profiles = Profiles(workload, site, by_priority=by_priority, alike=self.pooled)
        self._out_of_reach = reach.passed_over if (reach := reach_of(settings)) else frozenset()
        self._build(site)
        self._built: deque[Self] = deque(maxlen=_REMEMBERED_CAPS)
        """For other caps. Most changes of a search share theirs with many others."""

    def changed_to(self, site: Site) -> Self:
        """For the same jobs and nodes."""
        alike = (x for x in (self, *self._built.copy()) if _caps_of(x.site) == _caps_of(site))
        twin = copy(known := next(alike, self))
        if _caps_of(known.site) != _caps_of(site):
            twin._build(site)
            self._built.append(twin)
        twin.site = site
        return twin

    @functools.cached_property
    def associations(self) -> tuple[dict[Association, int], Array]:
        submitters = {(rules.account, job.user) for job, rules in self.pairs}
        return association_table(self.site, submitters)

    def _build(self, site: Site) -> None:
        self.site = site
        vars(self).pop("associations", None)
        groups = site.node_groups
        self.types = list(dict.fromkeys(group.type for group in groups))
        self._list_rules()
        self.passed_over = np.array(
            [
                not job.gpus
                or job.out_of_reach
                or (job.user, job.account, job.partition) in self._out_of_reach
                for job, _ in self.pairs
            ]
        )
        """By profile: whether an overlay leaves its jobs as they are."""
        self._access: dict[tuple[int, ...], int] = {}
        self._demands: dict[object, int] = {}
        place = functools.cache(self._place)
        places = [place(rules.partition, job.shape) for job, rules in self.pairs]
        self.placements = [own for _, own, _ in places]
        """By profile, in the order of the layouts."""
        counts = list(map(len, self.placements))
        first_layout = np.cumsum([0, *counts])
        layouts = np.array([row for _, _, rows in places for row in rows], LAYOUT)
        layouts["profile"] = np.repeat(np.arange(len(counts)), counts)
        names = [*self.types, None]
        caps = CapTables(self.pairs, [[names[row[0]] for row in rows] for _, _, rows in places])

        access = np.zeros((len(self._access), len(groups)), bool)
        for row, indices in enumerate(self._access):
            access[row, list(indices)] = True
        group = np.repeat(np.arange(len(groups)), [entry.count for entry in groups])
        types = np.array([self.types.index(entry.type) for entry in groups])[group]
        self.whole = np.array([(0, *all_in_units(size_of(x))) for x in groups], SEAT)[group]
        """By node."""
        self.node_count = len(group)
        spread = layouts["nodes"] == SPREAD
        widths = np.where(spread, self.node_count, layouts["nodes"])
        self.most_nodes = np.maximum.reduceat(widths, first_layout[:-1]).astype(np.int64)
        """By profile."""
        units = layouts["each"] * np.where(spread, 1, layouts["nodes"])
        shared = site.sizes_nodes
        full_nodes_serve = site.preempts or not all(job.gpus for job, _ in self.pairs)
        intricate = site.counted or site.reservations or full_nodes_serve or spread.any()
        self._nodes = (IntricateNodes if intricate else Nodes)(
            total=self.node_count,
            divisible=not site.nodes,
            shared=shared,
            open_above=-UNLIMITED if shared or full_nodes_serve else 0,
            group=group,
            type=types,
            untyped=names.index(None),
            access=access.ravel(),
            usable=np.array([usable for usable, _, _ in places]),
            units=np.maximum.reduceat(units, first_layout[:-1]),
            fewest_nodes=np.minimum.reduceat(layouts["nodes"], first_layout[:-1]),
            first_layout=first_layout,
            layouts=layouts,
            caps=caps.caps,
            calendar=calendar_of(site, self._origin),
            chosen=group,
            choice=layouts,
            reserved_from=group,
        )
        free, spare = self.whole["units"].copy(), np.zeros(self.node_count * shared, BESIDE)
        for name in ("cpus", "memory") if shared else ():
            spare[name] = self.whole[name]
        self._empty = Occupancy(
            free=free,
            spare=spare,
            open=np.argsort(free, kind="stable").astype(np.int32),
            opened=np.array([len(free)]),
            type_free=np.array([free[types == index].sum() for index in range(len(self.types))]),
            counters=np.zeros(caps.counters, np.int64),
        )

    def _list_rules(self) -> None:
        site, jobs = self.site, self.profiles.all
        rules_of = functools.cache(functools.partial(job_rules, site))

        def partitions(job: Profile) -> list[str]:
            names = partitions_of(site, job.partition) if "," in job.partition else [job.partition]
            if len(names) == 1:
                return names
            asks = Request(job.user, job.account, job.qos, "", job.shape, job.time_limit)
            taking = [x for x in names if not obstacle(site, asks._replace(partition=x), rules_of)]
            return taking or names[:1]

        named = list(map(partitions, jobs))
        self.pairs: list[tuple[Profile, JobRules]] = [
            (job, rules_of(job.user, job.account, job.qos, names[0]))
            for job, names in zip(jobs, named, strict=True)
        ]
        """By profile."""
        self.several: list[list[int]] = []
        """The profiles of each kind of job that may run in several partitions."""
        for first, (job, names) in enumerate(zip(jobs, named, strict=True)):
            if len(names) > 1:
                self.several.append(
                    [first, *range(len(self.pairs), len(self.pairs) + len(names) - 1)]
                )
                self.pairs += [
                    (job, rules_of(job.user, job.account, job.qos, x)) for x in names[1:]
                ]

    def over_partitions(self, by_profile: Array) -> Array:
        """With the sum for a job's further partitions added to its first."""
        summed = by_profile.copy()
        for profiles in self.several:
            summed[profiles[0]] = by_profile[profiles].sum()
        return summed

    def default_times(self) -> Array:
        """By job: the time limit that it is given if it has none, or NaN."""
        times = [rules.default_time or math.nan for _, rules in self.pairs]
        return np.array(times)[self.profiles.of_job]

    def capacity(self, jobs: Jobs) -> Capacity:
        """With scratch of its own, so for one run. A pool is faster with no books of nodes."""
        if self.pooled:
            return Capacity(Pool())
        count, calendar = self.node_count, self._nodes.calendar
        nodes = self._nodes._replace(
            calendar=calendar._replace(closed_from=np.empty(calendar.closing)),
            chosen=np.empty(count, SEAT),
            choice=np.empty(1, CHOICE),
            reserved_from=np.full(count, np.inf),
        )
        holdings = int(self.over_partitions(self.most_nodes)[jobs.profile].sum())
        return Capacity(nodes, self._empty, holdings, nodes.shared)

    def _place(
        self, partition: str, job: Shape
    ) -> tuple[int, list[Placement], list[tuple[int, ...]]]:
        """The row of all the usable groups, the placements, and their layouts."""
        site = self.site
        job = as_seated(site, job)
        # A job that no node takes still has a layout, which allows none.
        found = placements(site, partition, job) or [Placement((), 1, job.amounts)]
        layouts: list[tuple[int, ...]] = []
        for groups, nodes, amounts in found:
            of_one_type = groups and job.gpus and nodes != SPREAD
            kind = self.types.index(site.node_groups[groups[0]].type) if of_one_type else ANY_TYPE
            units, cpus, memory = (x // max(nodes, 1) for x in all_in_units(amounts))
            if not site.sizes_nodes:
                cpus = memory = 0
            asked = nodes != SPREAD and (units, cpus, memory)
            demand = self._demands.setdefault(asked, len(self._demands) + 1)
            layouts.append((kind, nodes, units, cpus, memory, self._row(groups), 0, demand))
        return self._row(usable_groups(site, partition, job.gpu_type)), found, layouts

    def _row(self, indices: Iterable[int]) -> int:
        row = self._access.setdefault(tuple(indices), len(self._access))
        return row * len(self.site.node_groups)
