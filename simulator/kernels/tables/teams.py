"""Kueue's ClusterQueues and Volcano's Queues, and what each profile of job asks of them."""

import functools
import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.kernels.capacity.nodes import ANY_TYPE
from queuetune.simulator.kernels.memory import Scheduler
from queuetune.simulator.kernels.policies.kueue import quotas as books
from queuetune.simulator.kernels.policies.kueue.cycle import (
    DECISION,
    HEAD,
    KUEUE_JOB,
    simulate_kueue,
)
from queuetune.simulator.kernels.policies.teams import TEAM_BATCH, WANT
from queuetune.simulator.kernels.policies.volcano import (
    LOAD,
    VOLCANO_JOB,
    VOLCANO_QUEUE,
    Loads,
    Volcano,
    simulate_volcano,
)
from queuetune.simulator.kernels.state import NO_JOB, Array, Jobs
from queuetune.simulator.kernels.tables.profiles import Profile
from queuetune.simulator.kernels.tables.site import SiteTables
from queuetune.simulator.kernels.tables.units import UNLIMITED, as_units
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.sites.placement import Shape
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import ClusterQueue
from queuetune.simulator.model.sites.team_rules import (
    TeamSetup,
    kept,
    own_priority,
    team_of,
    usable_quotas,
    volcano_ceiling,
)

_EVICTION_RULES = {
    "never": books.NEVER,
    "lower-priority": books.LOWER_PRIORITY,
    "lower-or-newer": books.LOWER_OR_NEWER,
    "any": books.ANY,
}
# A queue of weight 0 that borrows ranks behind all others.
_PER_NO_WEIGHT = 1e60
# So many heads of one cycle could each evict every running job.
_EVICTING_HEADS = 16


class KueueTables:
    def __init__(self, site: SiteTables) -> None:
        setup = site.site.kueue
        assert setup
        self._setup, self._site = setup, site
        bits = functools.cache(functools.partial(_quota_bits, site.site))
        self._wants = _wants(site, setup, lambda team, job: bits(team, job.shape))
        firsts = np.cumsum([0, *(len(queue.quotas) for queue in setup.queues)])
        self._teams = np.array(list(map(_team, setup.queues, firsts)), books.CLUSTER_QUEUE)
        self._quotas, self._unclaimed = self._stocks()

    def scheduler(self, policy: str | Config, jobs: Jobs, usage: Floats | None) -> Scheduler:
        setup, teams, quotas = self._setup, len(self._teams), len(self._quotas)
        evicts = bool(self._teams["reclaim"].any() or self._teams["preempt"].any())
        count = len(jobs.submit) * evicts
        queues = self._teams
        if _in_arrival_order(policy):
            queues = queues.copy()
            queues["strict"] = policy == "fcfs"
        kueue = books.Kueue(
            wants=_wants_under(policy, self._wants),
            queue_points=_queue_points(policy, self._site.site),
            pooled=self._site.pooled,
            team_count=teams,
            teams=queues,
            quota_count=quotas,
            quotas=self._quotas,
            flavours=len(set().union(*({q.flavour for q in x.quotas} for x in setup.queues))),
            fair_sharing=setup.fair_sharing,
            by_final_share=setup.share_rules[0] == "final-share",
            second_share_rule=len(setup.share_rules) > 1,
            reclaim=evicts,
            throttled=bool(self._wants["array"].any()),
            decision=np.array([(0, 0, 0, books.NO_QUOTA)], DECISION)[0],
            heads=np.zeros(teams, HEAD),
            order=np.empty(teams, np.int64),
            eviction_rule=np.empty(quotas, np.int64),
            victim_room=count * _EVICTING_HEADS,
            victims=np.empty(count * _EVICTING_HEADS, np.int64),
            leaving=np.empty(count, np.int64),
        )
        empty = books.Books(
            used=np.zeros(quotas, np.int64),
            unclaimed=self._unclaimed,
            borrowed=np.zeros(teams, np.int64),
            sticky=np.full(teams, NO_JOB),
            freed=np.zeros(1, bool),
        )
        return Scheduler(simulate_kueue, kueue, empty, KUEUE_JOB, TEAM_BATCH)

    def _stocks(self) -> tuple[Array, Array]:
        """The table of quotas, and what each stock has to lend."""
        setup, rows = self._setup, []
        types = {each.name: self._type_number(each.gpu_type) for each in setup.flavours_in_use}
        stocks: dict[tuple[str | int, str], int] = {}
        lent: Counter[int] = Counter()
        for team, queue in enumerate(setup.queues):
            for quota in queue.quotas:
                stock = stocks.setdefault((queue.cohort or team, quota.flavour), len(stocks))
                nominal, withheld = as_units(quota.gpus), as_units(kept(quota))
                ceiling = UNLIMITED if quota.borrow is None else nominal + as_units(quota.borrow)
                rows.append((team, stock, types[quota.flavour], nominal, withheld, ceiling))
                lent[stock] += as_units(quota.gpus - kept(quota))
        for cohort in setup.cohorts:
            for quota in cohort.quotas:
                lent[stocks.get((cohort.name, quota.flavour), -1)] += as_units(quota.gpus)
        return np.array(rows, books.QUOTA), np.array([lent[stock] for stock in range(len(stocks))])

    def _type_number(self, gpu_type: str | None) -> int:
        """One that no node has gets a number past the last."""
        if gpu_type is None:
            return ANY_TYPE
        names = [(name or "").lower() for name in self._site.types]
        return [*names, gpu_type.lower()].index(gpu_type.lower())


class VolcanoTables:
    def __init__(self, site: SiteTables) -> None:
        assert site.site.volcano
        self._site, self._setup, self._pooled = site.site, site.site.volcano, site.pooled
        self._wants = _wants(site, self._setup, lambda team, job: 0)
        rows = []
        for queue in self._setup.queues:
            ceiling = volcano_ceiling(self._setup, queue, site.site.total_gpus)
            deserved = max(min(queue.deserved, ceiling), queue.guarantee)
            amounts = map(as_units, (deserved, ceiling, queue.guarantee))
            rows.append((queue.weight, *amounts, queue.priority, queue.reclaimable))
        self._teams = np.array(rows, VOLCANO_QUEUE)

    def scheduler(self, policy: str | Config, jobs: Jobs, usage: Floats | None) -> Scheduler:
        setup, count, total = self._setup, len(self._teams), float(as_units(self._site.total_gpus))
        volcano = Volcano(
            wants=_wants_under(policy, self._wants),
            queue_points=_queue_points(policy, self._site),
            pooled=self._pooled,
            team_count=count,
            teams=self._teams,
            total=total,
            most_with_pods=math.inf
            if setup.overcommit == "unlimited"
            else setup.overcommit * total,
            proportion=setup.plugin == "proportion",
            enqueues=setup.enqueue,
            reclaims=setup.reclaim,
            preempts=setup.preempt,
            priority_order=setup.priority_order,
            deserved=self._teams["deserved"].copy(),
            wanting=np.empty(count, bool),
        )
        loads = Loads(np.zeros(count, LOAD), np.zeros(1, np.int64))
        return Scheduler(simulate_volcano, volcano, loads, VOLCANO_JOB, TEAM_BATCH)


def _wants(site: SiteTables, setup: TeamSetup, quotas: Callable[[int, Profile], int]) -> Array:
    shapes: dict[Shape, int] = {}
    arrays, rows = {"": 0}, []
    team_by_name = functools.cache(functools.partial(team_of, setup))
    for job in site.profiles.all:
        # A live cluster may hold a job that no queue takes. It then counts against the first.
        team = team_by_name(job.account, job.user) or 0
        priority = own_priority(site.site, job.qos, job.priority)
        shape = shapes.setdefault(job.shape._replace(gpus=0, ran=False), len(shapes))
        array = arrays.setdefault(job.array, len(arrays))
        own = math.nan if priority is None else priority
        rows.append((team, shape, array, own, quotas(team, job)))
    wants = np.array(rows, WANT)
    wants["priority"][site.passed_over & np.isnan(wants["priority"])] = 0
    return wants


def _in_arrival_order(policy: str | Config) -> bool:
    return isinstance(policy, str) and policy != TODAY


def _wants_under(policy: str | Config, wants: Array) -> Array:
    if _in_arrival_order(policy):
        wants = wants.copy()
        wants["priority"] = 0
    return wants


def _quota_bits(site: Site, team: int, job: Shape) -> int:
    assert site.kueue
    queue = site.kueue.queues[team]
    usable = usable_quotas(site, queue, job)
    return sum(1 << place for place, quota in enumerate(queue.quotas) if quota in usable)


def _team(queue: ClusterQueue, first_quota: int) -> tuple[object, ...]:
    up_to = queue.reclaim_to_borrow_up_to
    return (
        first_quota,
        len(queue.quotas),
        queue.cohort is not None,
        queue.strict,
        queue.avoid_borrowing,
        queue.avoid_preempting,
        queue.prefer == "borrowing",
        queue.reclaim_to_borrow,
        math.inf if up_to is None else up_to,
        _EVICTION_RULES[queue.reclaim],
        _EVICTION_RULES[queue.preempt],
        min(1 / queue.weight, _PER_NO_WEIGHT) if queue.weight else _PER_NO_WEIGHT,
    )


def _queue_points(policy: str | Config, site: Site) -> Floats:
    return np.array(policy.queue_points(site) if isinstance(policy, Config) else [0], float)
