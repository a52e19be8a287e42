"""What a site's rules mean for one request: its charge, its fate, and when it finds no room."""

import math
from functools import cached_property, lru_cache

from queuetune.scheduler.closures import Closures, Reserved
from queuetune.simulator.estimates.record import code
from queuetune.simulator.model.admission import Request, obstacle, requests_of
from queuetune.simulator.model.job_requests import Asked
from queuetune.simulator.model.sites.billing import billing
from queuetune.simulator.model.sites.placement import Placement, Shape, placements
from queuetune.simulator.model.sites.preemption import Fate, fate
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import (
    NO_PARTITION,
    Counter,
    JobRules,
    asked_of,
    job_rules,
    partitions_of,
)
from queuetune.simulator.model.sites.team_rules import node_type
from queuetune.simulator.model.workload import Workload

_REMEMBERED_REQUESTS = 20_000
_BILLING = ("billing", "type_billing", "cpu_billing", "memory_billing", "exclusive")


class SiteTerms:
    """Works out each request's terms once, and only those that are asked for."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._terms = lru_cache(_REMEMBERED_REQUESTS)(lambda request: Terms(self, request))

    def of(self, job: Asked) -> "Terms":
        return self._terms(self.request(job, ran=True))

    def of_all(self, jobs: Workload) -> list["Terms"]:
        asked = requests_of(jobs, self.site)
        ran = (x._replace(shape=x.shape._replace(ran=True), time_limit=0) for x in asked)
        return list(map(self._terms, ran))

    def request(self, job: Asked, *, ran: bool) -> Request:
        counted = self.site.counted
        cpus, memory = (getattr(job, x) or 0 if x in counted else 0 for x in ("cpus", "memory"))
        shape = Shape(job.gpu_type, job.gpus, job.nodes or 0, cpus, memory, ran)
        return Request(job.user, job.account, job.qos, job.partition, shape, 0)

    def competes(self, job: Asked) -> bool:
        """Whether a job with no GPUs can be in the way of one that has some."""
        asks = any(getattr(job, name) for name in self.site.counted)
        return asks and not self.is_reserved(job) and bool(self.of(job).homes)

    def is_reserved(self, job: Asked) -> bool:
        """Whether it runs on what one of the site's reservations has set aside."""
        return job.reservation in self._reservations

    @cached_property
    def whole(self) -> Site:
        """With the nodes that are out of service for now."""
        return self.site.replace(out_of_service=0) if self.site.out_of_service else self.site

    @cached_property
    def preempts(self) -> bool:
        return self.site.preempts

    @cached_property
    def bills_gpus(self) -> bool:
        """Whether every job's charge may be taken to be its GPU count."""
        site = self.site
        usual = (
            getattr(each, name) == getattr(NO_PARTITION, name)
            for each in site.partitions.values()
            for name in _BILLING
        )
        unweighted = all(each.usage_factor == 1 for each in site.qos.values())
        return not site.priority.fair_share or (unweighted and all(usual))

    @cached_property
    def reserved(self) -> Reserved:
        return Reserved(self.site)

    @cached_property
    def _reservations(self) -> frozenset[str]:
        return frozenset(each.name for each in self.site.reservations if each.name)


class Terms:
    """The request counts as having run, so that it has terms wherever it really does."""

    def __init__(self, owner: SiteTerms, request: Request) -> None:
        self._owner, self._site, self.request = owner, owner.site, request

    @cached_property
    def homes(self) -> list[JobRules]:
        """Its rules in each partition that would take it."""
        site, job = self._site, self.request
        names = partitions_of(site, job.partition)
        taking = (name for name in names if not obstacle(site, job._replace(partition=name)))
        return [job_rules(site, job.user, job.account, job.qos, name) for name in taking]

    @cached_property
    def rules(self) -> JobRules:
        job = self.request
        if "," in job.partition and self.homes:
            return self.homes[0]
        return job_rules(self._site, job.user, job.account, job.qos, job.partition)

    @cached_property
    def tightest_cap(self) -> tuple[float, Counter]:
        """How many such jobs its caps let run at once, and which jobs count towards that."""
        caps = (
            (max(most // asked, 1), counter)
            for counter, limits in self.rules.caps.items()
            for resource, most in limits.items()
            if (asked := asked_of(resource, self.request.shape))
        )
        return min(caps, default=(math.inf, ()))

    @cached_property
    def ways(self) -> list[Placement]:
        site, shape = self._site, self.request.shape
        shape = shape._replace(gpu_type=node_type(site, shape.gpu_type))
        return [way for x in self._anywhere for way in placements(site, x.partition, shape)]

    @cached_property
    def rate(self) -> float:
        """What fair-share charges for a second of it."""
        shape = self.request.shape
        where = self.ways[0] if self.ways else Placement((), 1, shape.amounts)
        return billing(self._site, self.rules, shape, where)

    @cached_property
    def exposed_as(self) -> JobRules:
        """Its rules where it can be preempted, if there is such a place."""
        return next((x for x in self._anywhere if fate(self._site, x)), self.rules)

    @cached_property
    def fate(self) -> Fate | None:
        return fate(self._site, self.exposed_as)

    @cached_property
    def kind(self) -> int:
        """Jobs of one kind preempt, and are preempted by, the same others."""
        rules = self.exposed_as
        return code(rules.qos if self._site.preemption_depths else rules.partition)

    @cached_property
    def closures(self) -> Closures:
        return self._owner.reserved.closures(self.ways)

    @property
    def _anywhere(self) -> list[JobRules]:
        return self.homes if "," in self.request.partition and self.homes else [self.rules]
