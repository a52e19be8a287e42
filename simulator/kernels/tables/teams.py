"""Kueue's ClusterQueues and Volcano's Queues, and what each profile of job asks of them."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.kernels.capacity.nodes import ANY_TYPE, UNITS_PER_CPU_OR_MIB, UNITS_PER_GPU
from queuetune.simulator.kernels.memory import Scheduler
from queuetune.simulator.kernels.policies.kueue import quotas as books
from queuetune.simulator.kernels.policies.kueue.cycle import (
    DECISION,
    HEAD,
    KUEUE_JOB,
    simulate_kueue,
)
from queuetune.simulator.kernels.policies.teams import PARTS, TEAM_BATCH, WANT
from queuetune.simulator.kernels.policies.volcano import (
    CELL,
    LOAD,
    RESOURCE,
    VOLCANO_JOB,
    VOLCANO_QUEUE,
    Loads,
    MixedLoads,
    Volcano,
    simulate_volcano,
)
from queuetune.simulator.kernels.state import NO_JOB, Array, Jobs
from queuetune.simulator.kernels.tables.site import SiteTables
from queuetune.simulator.kernels.tables.units import UNLIMITED, as_units
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import queue_priorities
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.sites.entitlements import type_in
from queuetune.simulator.model.sites.placement import RESOURCES, Shape
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_flavours import nodes_of
from queuetune.simulator.model.sites.team_queues import (
    BESIDE_GPUS,
    ClusterQueue,
    Quota,
    Stock,
    VolcanoQueue,
)
from queuetune.simulator.model.sites.team_rules import (
    TeamSetup,
    charged,
    own_priority,
    team_of,
    usable_quotas,
)
from queuetune.simulator.model.sites.team_shares import Shares, share_of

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
# Of CPUs or MiB. It is beyond any cluster, and sums of it cannot overflow.
_MOST_BESIDE = 2**32


class _Asks(NamedTuple):
    """The last fields of a WANT."""

    quotas: int = 0
    resource: int = 0
    gpu_type: int = ANY_TYPE
    cpus: int = 0
    memory: int = 0


def _units(resource: str, amount: float) -> int:
    if resource in BESIDE_GPUS:
        return round(min(amount, _MOST_BESIDE) * UNITS_PER_CPU_OR_MIB)
    return as_units(amount)


def _asked_units(amount: float) -> int:
    """Rounded down, so that jobs which fill a quota on paper fit it here."""
    return math.floor(min(amount, _MOST_BESIDE) * UNITS_PER_CPU_OR_MIB + 1e-3)


def _type_number(site: SiteTables, gpu_type: str | None) -> int:
    """One that no node has gets a number past the last."""
    if gpu_type is None:
        return ANY_TYPE
    names = [(name or "").lower() for name in site.types]
    return [*names, gpu_type.lower()].index(gpu_type.lower())


class KueueTables:
    def __init__(self, site: SiteTables) -> None:
        setup = site.site.kueue
        assert setup
        self._setup, self._site = setup, site
        self._wants = _wants(site, setup, self._asks)
        self._quotas, lent = self._stocks()
        self._unclaimed = np.array(list(lent.values()))
        lendable: Counter[tuple[object, str]] = Counter()
        for (owner, _, resource), units in lent.items():
            lendable[owner, resource] += units
        firsts = np.cumsum([0, *(len(queue.quotas) for queue in setup.queues)])
        teams = map(functools.partial(_team, lendable), setup.queues, firsts)
        self._teams = np.array(list(teams), books.CLUSTER_QUEUE)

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
            parts=PARTS if setup.counted else 1,
            quota_count=int(queues["quotas"].sum()),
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
            reserved=np.empty(teams * PARTS, np.int64),
            victim_room=count * _EVICTING_HEADS,
            victims=np.empty(count * _EVICTING_HEADS, np.int64),
            leaving=np.empty(count, np.int64),
        )
        empty = (books.MixedBooks if setup.counted else books.Books)(
            used=np.zeros(quotas, np.int64),
            unclaimed=self._unclaimed,
            borrowed=np.zeros(teams * PARTS, np.int64),
            sticky=np.full(teams, NO_JOB),
            freed=np.zeros(1, bool),
        )
        return Scheduler(simulate_kueue, kueue, empty, KUEUE_JOB, TEAM_BATCH)

    def _asks(self, team: int, job: Shape) -> _Asks:
        queue = self._setup.queues[team]
        usable, job = usable_quotas(self._site.site, queue, job), charged(self._setup, queue, job)
        bits = sum(1 << place for place, quota in enumerate(queue.quotas) if quota in usable)
        return _Asks(bits, cpus=_asked_units(job.cpus), memory=_asked_units(job.memory))

    def _stocks(self) -> tuple[Array, dict[Stock, int]]:
        """The table of quotas, and what each stock has to lend."""
        setup, site, rows = self._setup, self._site, []
        types = {x.name: _type_number(site, nodes_of(site.site, x)) for x in setup.flavours_in_use}
        owned = [(team, x) for team, queue in enumerate(setup.queues) for x in queue.all_quotas]
        owned.sort(key=lambda pair: pair[1].resource != "gpus")
        places = {(team, x.flavour, x.resource): place for place, (team, x) in enumerate(owned)}
        stocks: dict[Stock, int] = {}
        lent: Counter[Stock] = Counter()
        for team, quota in owned:
            queue, units = setup.queues[team], functools.partial(_units, quota.resource)
            stock, nominal, borrow = (
                queue.stock_of(quota),
                units(quota.nominal),
                quota.most_borrowed,
            )
            beside = queue.beside(quota) if isinstance(quota, Quota) else []
            at = {x.resource: places[team, x.flavour, x.resource] for x in beside}
            rows.append(
                (
                    team,
                    stocks.setdefault(stock, len(stocks)),
                    team * PARTS + RESOURCES.index(quota.resource),
                    *(at.get(name, books.NO_QUOTA) for name in BESIDE_GPUS),
                    types.get(quota.flavour, ANY_TYPE),
                    nominal,
                    nominal - units(quota.lent),
                    UNLIMITED if borrow == math.inf else nominal + units(borrow),
                )
            )
            lent[stock] += units(quota.lent)
        for cohort in setup.cohorts:
            for x in cohort.all_quotas:
                lent[cohort.name, x.flavour, x.resource] += _units(x.resource, x.nominal)
        return np.array(rows, books.QUOTA), lent


class VolcanoTables:
    def __init__(self, site: SiteTables) -> None:
        setup = site.site.volcano
        assert setup
        self._site, self._setup, self._shares = site, setup, Shares(site.site)
        totals = self._shares.totals
        self._parts = PARTS if totals.keys() & BESIDE_GPUS else 1
        self._names = [name for name in totals if name not in BESIDE_GPUS]
        self._names += BESIDE_GPUS[: self._parts - 1]
        self._wants = _wants(site, setup, self._asks)
        rows = [(queue.weight, queue.priority, queue.reclaimable) for queue in setup.queues]
        self._teams = np.array(rows, VOLCANO_QUEUE)
        cells = [self._cell(queue, name) for queue in setup.queues for name in self._names]
        self._cells = np.array([tuple(cell[1:]) for cell in cells], CELL)
        self._deserved = np.array([cell[0] for cell in cells])
        factor = math.inf if setup.overcommit == "unlimited" else setup.overcommit
        sizes = [_bound(name, totals.get(name, 0)) for name in self._names]
        self._resources = np.array([(x, x and x * factor) for x in sizes], RESOURCE)

    def _asks(self, team: int, job: Shape) -> _Asks:
        asked = self._shares.asked(self._setup.queues[team], job)
        gpus, (cpus, memory) = next(iter(asked)), (asked.get(name, 0) for name in BESIDE_GPUS)
        kind = _type_number(self._site, type_in(gpus))
        return _Asks(0, self._names.index(gpus), kind, _asked_units(cpus), _asked_units(memory))

    def _cell(self, queue: VolcanoQueue, resource: str) -> list[float]:
        """What it deserves under capacity, its ceiling and its guarantee."""
        if resource not in self._shares.totals:
            return [0.0] * 3
        share, ceiling = share_of(queue, resource), self._shares.ceiling(queue, resource)
        deserved = max(min(share.deserved, ceiling), share.guarantee)
        return [_bound(resource, amount) for amount in (deserved, ceiling, share.guarantee)]

    def scheduler(self, policy: str | Config, jobs: Jobs, usage: Floats | None) -> Scheduler:
        setup, count, resources = self._setup, len(self._teams), len(self._resources)
        volcano = Volcano(
            wants=_wants_under(policy, self._wants),
            queue_points=_queue_points(policy, self._site.site),
            pooled=self._site.pooled,
            team_count=count,
            teams=self._teams,
            parts=self._parts,
            resource_count=resources,
            resources=self._resources,
            cells=self._cells,
            all_need_gpus=bool(jobs.gpus.all()),
            proportion=setup.plugin == "proportion",
            enqueues=setup.enqueue,
            reclaims=setup.reclaim,
            preempts=setup.preempt,
            priority_order=setup.priority_order,
            deserved=self._deserved.copy(),
            wanting=np.empty(count, bool),
        )
        loads = (MixedLoads if resources > 1 else Loads)(
            np.zeros(count * resources, LOAD), np.zeros(resources, LOAD), np.zeros(count, np.int64)
        )
        return Scheduler(simulate_volcano, volcano, loads, VOLCANO_JOB, TEAM_BATCH)


def _bound(resource: str, amount: float) -> float:
    return amount if amount == math.inf else float(_units(resource, amount))


def _wants(site: SiteTables, setup: TeamSetup, asks: Callable[[int, Shape], _Asks]) -> Array:
    shapes: dict[tuple[Shape, int, int], int] = {}
    arrays, rows, asks = {"": 0}, [], functools.cache(asks)
    team_by_name = functools.cache(functools.partial(team_of, setup))
    for job in site.profiles.all:
        # A live cluster may hold a job that no queue takes. It then counts against the first.
        team = team_by_name(job.account, job.user) or 0
        priority, asked = own_priority(site.site, job.qos, job.priority), asks(team, job.shape)
        like = job.shape._replace(gpus=0, ran=False), asked.cpus, asked.memory
        shape = shapes.setdefault(like, len(shapes))
        array = arrays.setdefault(job.array, len(arrays))
        rows.append((team, shape, array, math.nan if priority is None else priority, *asked))
    wants = np.array(rows, WANT)
    wants["priority"][site.passed_over[: len(wants)] & np.isnan(wants["priority"])] = 0
    return wants


def _in_arrival_order(policy: str | Config) -> bool:
    return isinstance(policy, str) and policy != TODAY


def _wants_under(policy: str | Config, wants: Array) -> Array:
    if _in_arrival_order(policy):
        wants = wants.copy()
        wants["priority"] = 0
    return wants


def _team(
    lendable: Counter[tuple[object, str]], queue: ClusterQueue, first_quota: int
) -> tuple[object, ...]:
    up_to = queue.reclaim_to_borrow_up_to
    gpus, *beside = (lendable[queue.cohort, name] for name in RESOURCES)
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
        *((gpus or UNITS_PER_GPU) / units if units else 0 for units in beside),
    )


def _queue_points(policy: str | Config, site: Site) -> Floats:
    return np.array(queue_priorities(policy, site) if isinstance(policy, Config) else [0], float)
