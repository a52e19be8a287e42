"""The team queues of a Kubernetes site: Kueue's ClusterQueues and Volcano's Queues.

Defaults are the scheduler's own. A job's `account` names its queue.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from queuetune.base.value import Value
from queuetune.simulator.model.sites.bounds import MAX_LISTED

MOST_TEAM_QUEUES = 1000
MOST_FLAVOURS = 62
"""The flavours that a job accepts are bits of one integer."""

_Name = Annotated[str, Field(min_length=1, max_length=320, coerce_numbers_to_str=True)]
_Gpus = Annotated[float, Field(ge=0, le=1e9)]
_Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]
ShareRule = Literal["final-share", "initial-share"]


class PriorityClass(Value):
    name: _Name
    value: _Priority


class Flavour(Value):
    name: _Name
    gpu_type: _Name | None = None
    """The GPU type that its node labels select. With none, it takes jobs of any type."""


class Quota(Value):
    flavour: _Name
    gpus: _Gpus
    """The nominal quota."""
    borrow: _Gpus | None = None
    """The most that may be borrowed on top. No limit if left out."""
    lend: _Gpus | None = None
    """The most of the quota that others may borrow. All of it if left out."""

    @model_validator(mode="after")
    def _lends_only_its_own(self) -> Self:
        if self.lend is not None and self.lend > self.gpus:
            raise ValueError(f"lend is {self.lend:g}, but can be at most gpus ({self.gpus:g})")
        return self


class Cohort(Value):
    name: _Name
    quotas: tuple[Quota, ...] = Field(default=(), max_length=MAX_LISTED)
    """GPUs that belong to no queue, and that all its queues may borrow."""


class ClusterQueue(Value):
    name: _Name
    local_queues: tuple[_Name, ...] = ()
    """Each as namespace/name. A job's account may name one in place of the queue."""
    cohort: _Name | None = None
    quotas: tuple[Quota, ...] = Field(min_length=1)
    """In the order in which the flavours are tried."""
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
        _require_distinct("flavour", (quota.flavour for quota in self.quotas))
        return self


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

    @property
    def flavours_in_use(self) -> list[Flavour]:
        listed = {flavour.name: flavour for flavour in self.flavours}
        names = dict.fromkeys(quota.flavour for queue in self.queues for quota in queue.quotas)
        return [listed.get(name) or Flavour(name=name, gpu_type=name) for name in names]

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

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        _require_queues([queue.name for queue in self.queues], self.default_queue)
        return self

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
