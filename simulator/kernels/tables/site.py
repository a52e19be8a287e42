"""A site's nodes, caps and outages, and what they mean for each profile of a workload."""

import functools
import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from queuetune.simulator.kernels.capacity.nodes import (
    CAP,
    COUNTER,
    LAYOUT,
    UNITS_PER_GPU,
    Nodes,
    Occupancy,
)
from queuetune.simulator.kernels.capacity.pool import Pool
from queuetune.simulator.kernels.memory import Capacity
from queuetune.simulator.kernels.state import Array, Jobs
from queuetune.simulator.kernels.tables.profiles import Profile, Profiles
from queuetune.simulator.model.names import MAX_GPUS
from queuetune.simulator.model.reach import reach_of
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Cap, Site
from queuetune.simulator.model.sites.site_rules import (
    Counter,
    JobRules,
    default_time,
    job_rules,
    placements,
    usable_groups,
)
from queuetune.simulator.model.sites.team_rules import node_type
from queuetune.simulator.model.workload import Workload

UNLIMITED = 2**62
_SECTIONS_WITH_CAPS = ("limits", "accounts", "qos", "partitions")


class SiteTables:
    def __init__(self, workload: Workload, settings: Settings) -> None:
        site, self.pooled = settings.cluster, settings.pooled
        self._origin = workload.submit_time[0]
        self.profiles = Profiles(workload, by_priority=site.scheduler != "slurm", alike=self.pooled)
        origins = ((job.user, job.account, job.partition) for job in self.profiles.all)
        passed_over = reach.passed_over if (reach := reach_of(settings)) else ()
        self.passed_over = np.array([origin in passed_over for origin in origins])
        """By profile: whether an overlay leaves its jobs as they are."""
        self._build(site)

    def changed_to(self, site: Site) -> Self:
        """For the same jobs and nodes."""
        twin = copy(self)
        if any(getattr(site, name) != getattr(self.site, name) for name in _SECTIONS_WITH_CAPS):
            twin._build(site)
        twin.site = site
        return twin

    def _build(self, site: Site) -> None:
        self.site = site
        groups = site.node_groups
        self.types = list(dict.fromkeys(group.type for group in groups))
        rules_of = functools.cache(functools.partial(job_rules, site))
        self.rules: list[JobRules] = [
            rules_of(job.user, job.account, job.qos, job.partition) for job in self.profiles.all
        ]
        """By profile."""
        self._access: dict[tuple[int, ...], int] = {}
        self._counters: dict[Counter, int] = {}
        pairs = list(zip(self.profiles.all, self.rules, strict=True))
        place = functools.cache(self._place)
        places = [place(rules.partition, job.gpu_type, job.gpus, job.nodes) for job, rules in pairs]
        first_layout, layouts = _concatenated([layouts for _, layouts in places], LAYOUT)
        first_cap, caps = _concatenated(self._caps(pairs), CAP)
        self.most_nodes = np.array(
            [max((layout[1] for layout in layouts), default=1) for _, layouts in places]
        )
        """By profile."""

        access = np.zeros((len(self._access), len(groups)), bool)
        for row, indices in enumerate(self._access):
            access[row, list(indices)] = True
        group = np.repeat(np.arange(len(groups)), [entry.count for entry in groups])
        types = np.array([self.types.index(entry.type) for entry in groups])[group]
        free = np.array([entry.gpus * UNITS_PER_GPU for entry in groups])[group]
        self.node_count = len(group)
        begins, ends = _merged_outages(site) - self._origin
        self._nodes = Nodes(
            total=self.node_count,
            divisible=not site.nodes,
            group=group,
            type=types,
            untyped=[*self.types, None].index(None),
            access=access.ravel(),
            usable=np.array([usable for usable, _ in places]),
            units=np.array([as_units(job.gpus) for job in self.profiles.all]),
            first_layout=first_layout,
            layouts=layouts,
            first_cap=first_cap,
            caps=caps,
            outages=len(begins),
            outage_from=begins,
            outage_until=ends,
            chosen=group,
            choice=layouts,
            reserved_from=begins,
        )
        self._empty = Occupancy(
            free=free,
            open=np.argsort(free, kind="stable").astype(np.int32),
            opened=np.array([len(free)]),
            type_free=np.array([free[types == index].sum() for index in range(len(self.types))]),
            counters=np.zeros(len(self._counters), COUNTER),
        )

    def default_times(self) -> Array:
        """By job: the time limit that its partition gives it if it has none, or NaN."""
        times = [default_time(self.site, rules.partition) or math.nan for rules in self.rules]
        return np.array(times)[self.profiles.of_job]

    def capacity(self, jobs: Jobs) -> Capacity:
        """With scratch of its own, so for one run. A pool is faster with no books of nodes."""
        if self.pooled:
            return Capacity(Pool())
        count = self.node_count
        nodes = self._nodes._replace(
            chosen=np.empty(count, np.int64),
            choice=np.empty(1, LAYOUT),
            reserved_from=np.full(count, np.inf),
        )
        return Capacity(nodes, self._empty, int(self.most_nodes[jobs.profile].sum()))

    def _place(
        self, partition: str, gpu_type: str, gpus: float, nodes: float
    ) -> tuple[int, list[tuple[int, int, int, int]]]:
        """The row of all the usable groups, and the layouts."""
        site, gpu_type = self.site, node_type(self.site, gpu_type)
        layouts = [
            (
                self.types.index(site.node_groups[indices[0]].type),
                count,
                as_units(gpus) // count,
                self._row(indices),
            )
            for indices, count in placements(site, partition, gpu_type, gpus, nodes)
        ]
        return self._row(usable_groups(site, partition, gpu_type)), layouts

    def _row(self, indices: Iterable[int]) -> int:
        row = self._access.setdefault(tuple(indices), len(self._access))
        return row * len(self.site.node_groups)

    def _caps(self, pairs: Sequence[tuple[Profile, JobRules]]) -> list[list[tuple[int, int, int]]]:
        by_profile = [
            rules.caps | ({("array", job.array): Cap(jobs=int(job.throttle))} if job.array else {})
            for job, rules in pairs
        ]
        # A counter that stops nobody need not be kept.
        for caps in by_profile:
            for counter, cap in caps.items():
                if cap.limits:
                    self._counters.setdefault(counter, len(self._counters))
        return [
            [
                (
                    self._counters[counter],
                    UNLIMITED if cap.jobs is None else cap.jobs,
                    UNLIMITED if cap.gpus is None else cap.gpus * UNITS_PER_GPU,
                )
                for counter, cap in caps.items()
                if counter in self._counters
            ]
            for caps in by_profile
        ]


def as_units(gpus: float) -> int:
    """A quota beyond any cluster's size is cut, so that sums of them cannot overflow."""
    return round(min(gpus, MAX_GPUS) * UNITS_PER_GPU)


def _concatenated(lists: Sequence[Sequence[Any]], kind: np.dtype[Any]) -> tuple[Array, Array]:
    """Where each list begins, and then all their items."""
    first = np.cumsum([0, *map(len, lists)])
    return first, np.array([item for items in lists for item in items], kind)


def _merged_outages(site: Site) -> Array:
    """Two rows: the beginnings and the ends."""
    merged: list[list[float]] = []
    for start, until in sorted((outage.start, outage.until) for outage in site.outages):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], until)
        else:
            merged.append([start, until])
    return np.array(merged, float).reshape(-1, 2).T.copy()
