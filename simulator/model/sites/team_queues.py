"""The team queues of a Kubernetes site: Kueue's ClusterQueues and Volcano's Queues.

Defaults are the scheduler's own. A job's `account` names its queue.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from queuetune.base.value import Value, is_empty, is_none
from queuetune.simulator.model.sites.bounds import MAX_LISTED
from queuetune.simulator.model.sites.field_types import Cpus, Memory

MOST_TEAM_QUEUES = 1000
MOST_FLAVOURS = 62
"""The flavours that a job accepts are bits of one integer."""

_Name = Annotated[str, Field(min_length=1, max_length=320, coerce_numbers_to_str=True)]
_Type = Annotated[_Name, AfterValidator(str.lower)]
_Gpus = Annotated[float, Field(ge=0, le=1e9)]
_Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]
ShareRule = Literal["final-share", "initial-share"]
BESIDE_GPUS = ("cpus", "memory")
Stock = tuple[str | tuple[str], str, str]
"""One resource of one flavour: in a cohort, or in a queue that is in none."""


class PriorityClass(Value):
    name: _Name
    value: _Priority


class Flavour(Value):
    name: _Name
    gpu_type: _Name | None = None
    """The GPU type that its node labels select. With none, it takes jobs of any type."""
    labels: dict[_Name, Annotated[str, Field(max_length=320, coerce_numbers_to_str=True)]] = Field(
        default_factory=dict, max_length=100, exclude_if=is_empty
    )
    """Those of its nodes. A job's GPU type may be one of the values, or `label=value`."""
    shared_nodes: bool = Field(default=True, exclude_if=bool)
    """Whether the jobs without GPUs that name it may run on GPU nodes."""

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def names(self) -> frozenset[str]:
        """All that a job may call it."""
        names = (self.name, self.gpu_type, *self.labels.values())
        return frozenset(name.lower() for name in names if name)


class AnyQuota(Value):
    """Of one resource in one flavour."""

    resource: ClassVar[str]
    flavour: _Name

    @property
    def nominal(self) -> float:
        return float(getattr(self, self.resource))

    @property
    def most_borrowed(self) -> float:
        return math.inf if (most := vars(self)["borrow"]) is None else float(most)

    @property
    def lent(self) -> float:
        return self.nominal if (most := vars(self)["lend"]) is None else float(most)

    @property
    def kept(self) -> float:
        """The part that is never lent."""
        return self.nominal - self.lent

    @model_validator(mode="after")
    def _lends_only_its_own(self) -> Self:
        if self.kept < 0:
            raise ValueError(
                f"lend is {self.lent:g}, but can be at most {self.resource} ({self.nominal:g})"
            )
        return self


class Quota(AnyQuota):
    resource = "gpus"
    gpus: _Gpus
    """The nominal quota."""
    borrow: _Gpus | None = None
    """The most that may be borrowed on top. No limit if left out."""
    lend: _Gpus | None = None
    """The most of the quota that others may borrow. All of it if left out."""


class CpuQuota(AnyQuota):
    resource = "cpus"
    cpus: Cpus
    borrow: Cpus | None = None
    lend: Cpus | None = None


class MemoryQuota(AnyQuota):
    resource = "memory"
    memory: Memory
    borrow: Memory | None = None
    lend: Memory | None = None


_CpuQuotas = Annotated[tuple[CpuQuota, ...], Field(max_length=MAX_LISTED, exclude_if=is_empty)]
_MemoryQuotas = Annotated[
    tuple[MemoryQuota, ...], Field(max_length=MAX_LISTED, exclude_if=is_empty)
]


class Cohort(Value):
    name: _Name
    quotas: tuple[Quota, ...] = Field(default=(), max_length=MAX_LISTED)
    """GPUs that belong to no queue, and that all its queues may borrow."""
    cpu_quotas: _CpuQuotas = ()
    memory_quotas: _MemoryQuotas = ()

    @property
    def all_quotas(self) -> tuple[AnyQuota, ...]:
        return *self.quotas, *self.cpu_quotas, *self.memory_quotas


class ClusterQueue(Value):
    name: _Name
    local_queues: tuple[_Name, ...] = ()
    """Each as namespace/name. A job's account may name one in place of the queue."""
    cohort: _Name | None = None
    quotas: tuple[Quota, ...] = Field(min_length=1)
    """In the order in which the flavours are tried."""
    cpu_quotas: _CpuQuotas = ()
    """A job draws on that of its GPUs' flavour, or else on the first of a flavour with no GPUs."""
    memory_quotas: _MemoryQuotas = ()
    strict: bool = False
    """StrictFIFO: no job overtakes a blocked one."""
    weight: float = Field(default=1, ge=0, le=1e12)
    reclaim: Literal["never", "lower-priority", "any"] = "never"
    """Which jobs of other queues, while those borrow, it may evict."""
    preempt: Literal["never", "lower-priority", "lower-or-newer"] = "never"
    """Which of its own jobs it may evict."""
    reclaim_to_borrow: bool = False
    """Without fair sharing: it may evict borrowers of lower priority in order to borrow."""
    reclaim_to_borrow_up_to: _Priority | None = None
    """The highest priority that is evicted in that way."""
    avoid_borrowing: bool = False
    """Try the later flavours before borrowing in this one."""
    avoid_preempting: bool = True
    """Try the later flavours before evicting in this one."""
    prefer: Literal["borrowing", "preempting"] = "borrowing"
    """Which to take, when one flavour needs the one and another the other."""

    @model_validator(mode="after")
    def _each_flavour_once(self) -> Self:
        for quotas in (self.quotas, self.cpu_quotas, self.memory_quotas):
            _require_distinct("flavour", (quota.flavour for quota in quotas))
        return self

    @property
    def all_quotas(self) -> tuple[AnyQuota, ...]:
        return *self.quotas, *self.cpu_quotas, *self.memory_quotas

    def stock_of(self, quota: AnyQuota) -> Stock:
        return self.cohort or (self.name,), quota.flavour, quota.resource

    def beside(self, quota: Quota) -> list[AnyQuota]:
        """The quotas of CPUs and memory that a job draws on under this one of GPUs."""
        with_gpus, found = {each.flavour for each in self.quotas}, list[AnyQuota]()
        for quotas in (self.cpu_quotas, self.memory_quotas):
            own = [each for each in quotas if each.flavour == quota.flavour]
            found += (own or [each for each in quotas if each.flavour not in with_gpus])[:1]
        return found


class KueueSetup(Value):
    fair_sharing: bool = False
    share_rules: tuple[ShareRule, ...] = ("final-share", "initial-share")
    """Fair sharing's preemptionStrategies."""
    flavours: tuple[Flavour, ...] = Field(default=(), max_length=MAX_LISTED)
    """A flavour that is not listed is the GPU type of the same name."""
    cohorts: tuple[Cohort, ...] = Field(default=(), max_length=MAX_LISTED)
    priority_classes: tuple[PriorityClass, ...] = Field(default=(), max_length=MAX_LISTED)
    queues: tuple[ClusterQueue, ...] = Field(min_length=1, max_length=MOST_TEAM_QUEUES)
    default_queue: _Name | None = None
    """Takes the jobs whose account names no queue."""
    shared_nodes: bool = Field(default=True, exclude_if=bool)
    """Whether jobs without GPUs may run on GPU nodes even if they name no flavour."""
    cpu_queues: tuple[_Name, ...] = Field(default=(), max_length=MAX_LISTED, exclude_if=is_empty)
    """The ClusterQueues that have no GPUs. Their jobs are left out."""

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        _require_queues([queue.name for queue in self.queues], self.default_queue)
        _require_distinct("flavour", (flavour.name for flavour in self.flavours))
        _require_distinct("cohort", (cohort.name for cohort in self.cohorts))
        if self.share_rules not in (
            ("final-share",),
            ("initial-share",),
            ("final-share", "initial-share"),
        ):
            raise ValueError("share_rules takes final-share, initial-share, or both in that order")
        if len(self.flavours_in_use) > MOST_FLAVOURS:
            raise ValueError(f"at most {MOST_FLAVOURS} GPU flavours can be simulated")
        return self

    @cached_property
    def flavours_in_use(self) -> list[Flavour]:
        listed = {flavour.name: flavour for flavour in self.flavours}
        names = dict.fromkeys(quota.flavour for queue in self.queues for quota in queue.quotas)
        return [listed.get(name) or Flavour(name=name, gpu_type=name) for name in names]

    @cached_property
    def counted(self) -> frozenset[str]:
        """Which of `cpus` and `memory` some queue has a quota of."""
        return frozenset(y.resource for x in self.queues for y in (*x.cpu_quotas, *x.memory_quotas))

    @cached_property
    def lent(self) -> dict[Stock, float]:
        """What each stock's owners do not keep to themselves."""
        lent: defaultdict[Stock, float] = defaultdict(float)
        for queue in self.queues:
            for quota in queue.all_quotas:
                lent[queue.stock_of(quota)] += quota.lent
        for cohort in self.cohorts:
            for quota in cohort.all_quotas:
                lent[cohort.name, quota.flavour, quota.resource] += quota.nominal
        return dict(lent)

    def most_of(self, queue: ClusterQueue, quota: AnyQuota) -> float:
        """What the queue can use while its cohort is idle."""
        offered = self.lent[queue.stock_of(quota)] - quota.lent
        return quota.nominal + min(offered, quota.most_borrowed)

    @cached_property
    def stocks_of_gpu_jobs(self) -> frozenset[Stock]:
        return frozenset(
            queue.stock_of(each)
            for queue in self.queues
            for quota in queue.quotas
            if self.most_of(queue, quota)
            for each in queue.beside(quota)
        )

    def homes_of(self, local_queue: str) -> list[int]:
        """The indices of the queues behind `namespace/name`, or behind `/name` in any namespace."""
        return self._homes.get(local_queue, [])

    @cached_property
    def _homes(self) -> dict[str, list[int]]:
        last = {name: i for i, queue in enumerate(self.queues) for name in queue.local_queues}
        homes: dict[str, list[int]] = {}
        for name, index in last.items():
            homes.setdefault(name, []).append(index)
            if "/" in name:
                homes.setdefault(f"/{name.rpartition('/')[2]}", []).append(index)
        return homes

    @property
    def promised_gpus(self) -> float:
        owners: list[ClusterQueue | Cohort] = [*self.queues, *self.cohorts]
        return sum(quota.gpus for owner in owners for quota in owner.quotas)

    @property
    def evicting_by_priority(self) -> list[str]:
        """The queues in which a higher priority gives a job the right to evict."""
        return [
            queue.name
            for queue in self.queues
            if queue.preempt != "never"
            or queue.reclaim == "lower-priority"
            or (queue.reclaim == "any" and queue.reclaim_to_borrow and not self.fair_sharing)
        ]


class Share(Value):
    """What a Volcano queue has of one resource."""

    deserved: _Gpus = 0
    capability: _Gpus | None = None
    guarantee: _Gpus = 0


class MemoryShare(Share):
    deserved: Memory = 0
    capability: Memory | None = None
    guarantee: Memory = 0


class GpuModel(Value):
    """A GPU type that is a resource of its own."""

    type: _Type
    resource: _Name


class VolcanoQueue(Value):
    name: _Name
    weight: int = Field(default=1, ge=1, lt=2**31)
    """Its part of the GPUs under proportion."""
    deserved: _Gpus = 0
    """Its GPUs under capacity."""
    capability: _Gpus | None = None
    guarantee: _Gpus = 0
    """Kept from the other queues even while it is idle."""
    priority: _Priority = 0
    reclaimable: bool = True
    types: dict[_Type, Share] = Field(
        default_factory=dict, max_length=MOST_FLAVOURS, exclude_if=is_empty
    )
    """For GPU types that are resources of their own. The amounts above are of the other GPUs."""
    cpus: Share | None = Field(default=None, exclude_if=is_none)
    memory: MemoryShare | None = Field(default=None, exclude_if=is_none)

    def __hash__(self) -> int:
        return hash(self.name)


class VolcanoSetup(Value):
    plugin: Literal["proportion", "capacity"] = "proportion"
    reclaim: bool = False
    """A queue within its share evicts jobs of queues above theirs."""
    preempt: bool = False
    """A job evicts jobs of lower priority in its own queue."""
    enqueue: bool = True
    """A job has no pods, and so makes no demand, until its queue's capability has room for it."""
    overcommit: Annotated[float, Field(ge=1)] | Literal["unlimited"] = 1.2
    """Jobs that run or have pods ask for at most this many times the GPUs."""
    priority_order: bool = True
    """Jobs of a queue are tried by priority before age."""
    priority_classes: tuple[PriorityClass, ...] = Field(default=(), max_length=MAX_LISTED)
    queues: tuple[VolcanoQueue, ...] = Field(
        default=(VolcanoQueue(name="default"),),
        min_length=1,
        max_length=MOST_TEAM_QUEUES,
        fail_fast=True,
    )
    """Oldest first, which is how Volcano breaks ties."""
    default_queue: _Name | None = None
    """Takes the jobs whose account names no queue."""
    models: tuple[GpuModel, ...] = Field(default=(), max_length=MOST_FLAVOURS, exclude_if=is_empty)
    """A type that only queues name is the resource nvidia.com/TYPE."""
    gpu_resource: _Name | None = Field(default=None, exclude_if=is_none)
    """That of the other GPUs, where an export could not tell."""
    shared_nodes: bool = Field(default=True, exclude_if=bool)
    """Whether jobs without GPUs may run on GPU nodes even if they name no GPU type."""
    other_cpus: Cpus = Field(default=0, exclude_if=is_empty)
    """Of nodes that the site does not list, which the queues divide too."""
    other_memory: Memory = Field(default=0, exclude_if=is_empty)

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        _require_queues([queue.name for queue in self.queues], self.default_queue)
        _require_distinct("model", (model.type for model in self.models))
        if len(self.type_resources) > MOST_FLAVOURS:
            raise ValueError(f"at most {MOST_FLAVOURS} GPU types can be simulated")
        return self

    @cached_property
    def type_resources(self) -> dict[str, str]:
        """By each GPU type that is a resource of its own: the resource's name."""
        named = {name: f"nvidia.com/{name}" for queue in self.queues for name in queue.types}
        return named | {model.type: model.resource for model in self.models}

    @cached_property
    def counted(self) -> frozenset[str]:
        """Which of `cpus` and `memory` some queue has a share of."""
        return frozenset(x for x in BESIDE_GPUS if any(getattr(y, x) for y in self.queues))

    @property
    def evicting_by_priority(self) -> list[str]:
        """The queues in which a higher priority gives a job the right to evict."""
        return [queue.name for queue in self.queues] if self.preempt else []


def _require_queues(names: list[str], default: str | None) -> None:
    _require_distinct("queue", names)
    if default is not None and default not in names:
        raise ValueError(f"default_queue is {default!r}; name one of {', '.join(names)}")


def _require_distinct(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {what} {name!r} is listed twice; keep one")
