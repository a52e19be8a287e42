"""What users, accounts, QOS and partitions may have: caps, shares and preemption."""

from typing import Literal

from pydantic import Field

from queuetune.base.value import Value, is_empty, is_none
from queuetune.simulator.model.sites.bounds import MAX_QOS
from queuetune.simulator.model.sites.field_types import Count, Cpus, Memory, Name, Span, Weight

ROOT = "root"
"""The account at the top of the tree."""
PreemptMode = Literal["requeue", "cancel"]
_TYPED = "types."


class Cap(Value):
    """The most that may run at once. What is left out is not limited."""

    jobs: Count | None = None
    gpus: Count | None = None
    cpus: Cpus | None = Field(default=None, exclude_if=is_none)
    memory: Memory | None = Field(default=None, exclude_if=is_none)
    types: dict[Name, Count] = Field(default_factory=dict, exclude_if=is_empty)
    """The most GPUs of each named type."""

    @property
    def limits(self) -> dict[str, float]:
        """By resource: `jobs`, `gpus`, `cpus`, `memory`, or what `typed` calls a GPU type."""
        given = {name: getattr(self, name) for name in ("jobs", "gpus", "cpus", "memory")}
        given |= {typed(name): most for name, most in self.types.items()}
        return {name: most for name, most in given.items() if most is not None}

    def __hash__(self) -> int:
        return hash(frozenset(self.limits.items()))


def typed(gpu_type: str) -> str:
    """The resource that GPUs of one type are."""
    return _TYPED + gpu_type.lower()


def type_in(resource: str) -> str | None:
    return resource.removeprefix(_TYPED) if resource.startswith(_TYPED) else None


class Limits(Value):
    user: Cap = Cap()
    """For each user, over the whole site."""
    users: dict[Name, Cap] = Field(default_factory=dict)
    """For a named user, in place of `user`."""
    accounts: dict[Name, Cap] = Field(default_factory=dict)
    """For a named account together with all below it."""


class Member(Cap):
    """A user within an account, with the cap on their jobs there."""

    shares: Weight | Literal["parent"] = 1.0
    default_qos: Name | None = None
    job_gpus: Count | None = None
    """The most GPUs of one job."""
    max_wall: Span | None = Field(default=None, gt=0, exclude_if=is_none)
    """The longest time limit that a job may ask for."""


class Account(Value):
    parent: Name = ROOT
    shares: Weight | Literal["parent"] = 1.0
    """Against its siblings. With `parent`, its children compete among those siblings."""
    users: dict[Name, Member] = Field(default_factory=dict)
    """Those who submit jobs without being listed have one share each."""
    default_qos: Name | None = None


class Qos(Value):
    priority: Weight = 0
    usage_factor: Weight = 1
    """Multiplies what fair-share charges."""
    total: Cap = Cap()
    """For all of its jobs together."""
    user: Cap = Cap()
    account: Cap = Cap()
    job_gpus: Count | None = None
    """The most GPUs of one job."""
    over_partition: bool = False
    """Whether its caps go before those of the partition's QOS."""
    max_wall: Span | None = Field(default=None, gt=0, exclude_if=is_none)
    """The longest time limit that a job may ask for, and that of a job with no other."""
    preempts: tuple[Name, ...] = Field(default=(), max_length=MAX_QOS, exclude_if=is_empty)
    """The QOS whose jobs its own may preempt."""
    preempt_mode: PreemptMode | None = Field(default=None, exclude_if=is_none)
    """What becomes of its jobs when they are preempted. Left out, they are requeued."""
    grace: Span = Field(default=0, exclude_if=is_empty)
    """How long its jobs run on once they are chosen as victims."""
    exempt: Span | None = Field(default=None, exclude_if=is_none)
    """How long its jobs run before they can be chosen, in place of the site's."""


class Partition(Value):
    priority: Weight = 1
    """Slurm's PriorityJobFactor."""
    tier: Count = 1
    """Jobs of a higher tier go first, whatever their priority."""
    qos: Name | None = None
    """Whose caps hold for every job in the partition."""
    billing: Weight = 1
    """What fair-share charges for one GPU for one second."""
    type_billing: dict[Name, Weight] = Field(default_factory=dict, exclude_if=is_empty)
    """For a GPU of a named type, in place of `billing`."""
    cpu_billing: Weight = Field(default=0, exclude_if=is_empty)
    memory_billing: Weight = Field(default=0, exclude_if=is_empty)
    """For one GiB."""
    bills_largest: bool = Field(default=False, exclude_if=is_empty)
    """Only the largest of a job's charges counts, and not their sum."""
    default_time: Span | None = None
    """The time limit of a job that has none."""
    max_time: Span | None = Field(default=None, gt=0, exclude_if=is_none)
    """The longest time limit, in place of the site's `max_time`."""
    default: bool = False
    """Whether jobs that name no partition go here."""
    max_wall: Span | None = Field(default=None, gt=0, exclude_if=is_none)
    """The longest time limit that a job may ask for: Slurm's MaxTime as it is today."""
    exclusive: bool = Field(default=False, exclude_if=is_empty)
    """Whether its jobs take whole nodes."""
    preempt_mode: PreemptMode | None = Field(default=None, exclude_if=is_none)
    """Given if jobs of a higher tier may preempt its own: what then becomes of those."""
    grace: Span = Field(default=0, exclude_if=is_empty)
    """How long its jobs run on once they are chosen as victims."""


class Preemption(Value):
    """What holds for every job that may be preempted."""

    exempt: Span = 0
    """How long it runs before it can be chosen."""
    youngest_first: bool = False
    """Victims are tried by their starts, and not by priority and node count."""
    requeue_delay: Span = 0
    """How long a requeued job is not eligible."""
