"""The site: a cluster as it runs today, with its nodes, caps and priority rule."""

import math
from collections import Counter
from collections.abc import Sized
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from queuetune.base.errors import InputError
from queuetune.base.value import Value, is_empty, is_none
from queuetune.simulator.model.names import MAX_GPUS, Target
from queuetune.simulator.model.sites.bounds import (
    MAX_ASSOCIATIONS,
    MAX_LISTED,
    MAX_PARTITIONS,
    MAX_QOS,
    MAX_SENTENCES,
    depths_of,
    roots_of,
)
from queuetune.simulator.model.sites.field_types import Cpus, Memory, Moment, Sentence, Span
from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.setting_table import settings_under
from queuetune.simulator.model.sites.team_queues import KueueSetup, VolcanoSetup

MAX_NODES = 100_000
MAX_WEIGHT = 2**32 - 1
ROOT = "root"
"""The account at the top of the tree."""
_LEAST_PRIORITY_SCALE = 1000
_SECTION_OWNERS = {"kueue": "kueue", "volcano": "volcano"} | dict.fromkeys(
    (
        "out_of_service",
        "max_time",
        "limits",
        "priority",
        "backfill",
        "accounts",
        "qos",
        "partitions",
        "preemption",
        "reservations",
        "elsewhere",
    ),
    "slurm",
)


def _part(whole: Any, name: str) -> Any:
    """Of a value, or of its fields as they were given, whatever their shape."""
    return whole.get(name) if isinstance(whole, dict) else getattr(whole, name, None)


def _count(whole: Any, name: str) -> int:
    return len(part) if isinstance(part := _part(whole, name), Sized) else 0


Name = Annotated[str, Field(min_length=1, max_length=253, coerce_numbers_to_str=True)]
Weight = Annotated[float, Field(ge=0, le=MAX_WEIGHT)]
Count = Annotated[int, Field(ge=0, le=MAX_WEIGHT)]
PreemptMode = Literal["requeue", "cancel"]
_TYPED = "types."


class NodeGroup(Value):
    """Nodes that are all alike."""

    count: int = Field(default=1, ge=1, le=MAX_NODES)
    gpus: int = Field(ge=0, le=MAX_GPUS)
    """On each node, as are `cpus` and `memory`."""
    cpus: Cpus | None = Field(default=None, gt=0, exclude_if=is_none)
    """Left out, CPUs hold no job back. The same goes for `memory`."""
    memory: Memory | None = Field(default=None, gt=0, exclude_if=is_none)
    type: Name | None = None
    """Left out, the nodes take jobs of any GPU type."""
    partitions: tuple[Name, ...] = Field(default=(), max_length=MAX_PARTITIONS)
    """Left out, the nodes take jobs of any partition."""
    reservations: tuple[Name, ...] = Field(default=(), max_length=MAX_LISTED, exclude_if=is_empty)
    """The names of those that take these nodes."""

    @model_validator(mode="after")
    def _check_use(self) -> Self:
        if not (self.gpus or self.cpus):
            raise ValueError("nodes with no `gpus` need `cpus`, for the jobs that run there")
        return self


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


class Elsewhere(Value):
    """The cluster's nodes that the site leaves out, since no GPU job competes for them."""

    nodes: Count = 0
    cpus: Cpus = 0


class Priority(Value):
    """Slurm's multifactor priority. With no weights, jobs go in order of arrival."""

    age: Weight = 0
    max_age: Span = Field(default=7 * 86_400, gt=0)
    """The wait at which a job has all of the `age` points."""
    fair_share: Weight = 0
    half_life: Span = 7 * 86_400
    """Of past use. With 0 it is never forgotten."""
    size: Weight = 0
    """For the mean of a job's parts of the cluster's nodes and of its CPUs, or else GPUs."""
    favor_small: bool = False
    gpus: Weight = 0
    """For a job's part of its partition's GPUs."""
    qos: Weight = 0
    partition: Weight = 0
    period: Span = Field(default=300, ge=1)
    """How often ages and fair-share are worked out afresh."""

    @property
    def weights(self) -> dict[str, float]:
        rows = settings_under("priority").items()
        return {name: getattr(self, name) for name, row in rows if row.unit == "points"}


class BackfillRules(Value):
    """Which jobs may start ahead of a blocked one."""

    enabled: bool = True
    reservations: Count | Literal["all"] = "all"
    """How many blocked jobs of each partition are promised a start that no other job may delay."""
    window: Span = 86_400
    """A job that would start later than this from now gets no reservation."""
    depth: int = Field(default=500, ge=1, le=1_000_000)
    """How many waiting jobs are tried."""


class Outage(Value):
    """No job starts from its beginning until its end. Running jobs go on."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    start: Moment = Field(alias="from")
    until: Moment

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.until <= self.start:
            raise ValueError("`until` must be later than `from`")
        return self


class Reservation(Outage):
    """Capacity that no ordinary job may hold. A job starts only if it ends before, or fits beside.

    It takes the nodes that list its name; or else so many GPUs anywhere; or else everything.
    """

    name: Name | None = None
    gpus: int | None = Field(default=None, ge=1, le=MAX_GPUS)


class NearFit(Value):
    """Other settings that fit a history nearly as well."""

    priority: Priority = Priority()
    backfill: BackfillRules = BackfillRules()


class Fitted(Value):
    """Marks a site that was fitted to a history."""

    since: Moment | None = None
    """Given if the cluster behaved otherwise before then, so that only later jobs were fitted."""
    until: Moment
    """Jobs submitted from then on were not seen, so trust is measured on them."""
    near_fits: tuple[NearFit, ...] = Field(default=(), max_length=16)


class Site(Value):
    """A cluster's nodes and rules. What is left out is the scheduler's own default."""

    version: Literal[1] = 1
    scheduler: Target = "slurm"
    gpus: int | None = Field(default=None, ge=1, le=MAX_GPUS)
    """The size of one pool, in place of `nodes`."""
    nodes: tuple[NodeGroup, ...] = Field(default=(), max_length=MAX_LISTED)
    out_of_service: int = Field(default=0, ge=0, le=MAX_GPUS)
    """How many of the GPUs are drained or down at a usual moment."""
    max_time: Span | None = Field(default=None, gt=0, exclude_if=is_none)
    """The longest time limit. A job that runs longer is simulated as a chain of jobs."""
    limits: Limits = Limits()
    priority: Priority = Priority()
    backfill: BackfillRules = BackfillRules()
    accounts: dict[Name, Account] = Field(default_factory=dict)
    """The fair-share tree. Accounts that are not listed hang under the root with one share."""
    qos: dict[Name, Qos] = Field(default_factory=dict)
    partitions: dict[Name, Partition] = Field(default_factory=dict)
    kueue: KueueSetup | None = None
    volcano: VolcanoSetup | None = None
    outages: tuple[Outage, ...] = Field(default=(), max_length=MAX_LISTED)
    reservations: tuple[Reservation, ...] = Field(
        default=(), max_length=MAX_LISTED, exclude_if=is_empty
    )
    preemption: Preemption = Field(default=Preemption(), exclude_if=Preemption().__eq__)
    elsewhere: Elsewhere = Field(default=Elsewhere(), exclude_if=Elsewhere().__eq__)
    """It counts only in a job's size."""
    fitted: Fitted | None = None
    installed: Installed | None = Field(default=None, exclude_if=is_none)
    """Our own change, which is part of how the cluster runs today."""
    not_modelled: tuple[Sentence, ...] = Field(default=(), max_length=MAX_SENTENCES)
    """The scheduler's settings that bear on waits and that the site leaves out, in sentences."""

    @classmethod
    def of(cls, given: object) -> Self:
        """A site from itself, its fields, or what fitting or reading one gave."""
        site = getattr(given, "site", given)
        if not isinstance(site, cls | dict):
            raise InputError(
                f"Expected a site, not a {type(given).__name__}. "
                "Make one with fit_site, read_scheduler or read_site."
            )
        return cls.parse(site)

    def __hash__(self) -> int:
        return hash((self.scheduler, self.total_gpus, self.priority, self.backfill))

    @model_validator(mode="before")
    @classmethod
    def _default_volcano(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("scheduler") == "volcano":
            return {**data, "volcano": data.get("volcano") or VolcanoSetup()}
        return data

    @model_validator(mode="before")
    @classmethod
    def _check_counts(cls, data: Any) -> Any:
        """Before the entries are validated, which is what takes time."""
        accounts, limits = _part(data, "accounts"), _part(data, "limits")
        named = _count(data, "accounts") + _count(limits, "users") + _count(limits, "accounts")
        if isinstance(accounts, dict):
            named += sum(_count(account, "users") for account in accounts.values())
        for what, count, most in (
            ("`accounts`, users in them and named `limits`", named, MAX_ASSOCIATIONS),
            ("entries under `qos`", _count(data, "qos"), MAX_QOS),
            ("`partitions`", _count(data, "partitions"), MAX_PARTITIONS),
        ):
            if count > most:
                raise ValueError(
                    f"a site has at most {most:,} {what}, and this has {count:,}; "
                    "leave out those that run no GPU jobs"
                )
        return data

    @model_validator(mode="after")
    def _check_scheduler(self) -> Self:
        for section, owner in _SECTION_OWNERS.items():
            default = Site.model_fields[section].get_default(call_default_factory=True)
            if owner != self.scheduler and getattr(self, section) != default:
                raise ValueError(f"`{section}` needs `scheduler: {owner}`; set that, or remove it")
        if self.scheduler == "kueue" and self.kueue is None:
            raise ValueError("list the ClusterQueues under `kueue`, or use `site read kueue`")
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        on_nodes = sum(group.count * group.gpus for group in self.nodes)
        if self.gpus is None and not on_nodes:
            raise ValueError("give the size, as `gpus: 64` or `nodes: [{count: 8, gpus: 8}]`")
        if self.nodes and self.gpus not in (None, on_nodes):
            raise ValueError(f"the nodes hold {on_nodes} GPUs, not {self.gpus}; remove `gpus`")
        if on_nodes > MAX_GPUS or sum(group.count for group in self.nodes) > MAX_NODES:
            raise ValueError(f"a site has at most {MAX_NODES:,} nodes and {MAX_GPUS:,} GPUs")
        if self.out_of_service >= self.total_gpus:
            raise ValueError(f"`out_of_service` must be fewer than the {self.total_gpus} GPUs")
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        try:
            _ = self._account_roots
        except InputError as error:
            raise ValueError(f"under `accounts`, {error}") from None
        for name, partition in self.partitions.items():
            if partition.qos is not None and partition.qos not in self.qos:
                raise ValueError(
                    f"under `partitions`, {name!r} has the QOS {partition.qos!r}; add it to `qos`"
                )
        taking = {name for group in self.nodes for name in group.reservations}
        if unknown := taking - {each.name for each in self.reservations}:
            raise ValueError(f"`nodes` name the reservation {min(unknown)!r}, which is not listed")
        return self

    @model_validator(mode="after")
    def _check_preemption(self) -> Self:
        try:
            by_qos = any(self.preemption_depths.values())
        except InputError as error:
            raise ValueError(f"under `qos`, {error}") from None
        if by_qos and any(each.preempt_mode for each in self.partitions.values()):
            raise ValueError(
                "Slurm preempts by QOS or by tier, not both: remove `preempts` from `qos`, "
                "or `preempt_mode` from `partitions`"
            )
        return self

    @cached_property
    def preemption_depths(self) -> dict[str, int]:
        """By QOS: how long the longest line of QOS is that preempt one another down to it."""
        return depths_of({name: x.preempts for name, x in self.qos.items() if x.preempts})

    @property
    def preempts(self) -> bool:
        return bool(self.preemption_depths or any(x.preempt_mode for x in self.partitions.values()))

    @cached_property
    def counted(self) -> frozenset[str]:
        """Which of `cpus` and `memory` some node, cap, quota or charge goes by."""
        caps: list[Cap] = [self.limits.user, *self.limits.users.values()]
        caps += self.limits.accounts.values()
        caps += (cap for x in self.qos.values() for cap in (x.total, x.user, x.account))
        caps += (member for x in self.accounts.values() for member in x.users.values())
        holders: list[Cap | NodeGroup] = [*self.nodes, *caps]
        charges = {"cpus": "cpu_billing", "memory": "memory_billing"}
        teams = self.kueue or self.volcano
        return frozenset(
            name
            for name, charge in charges.items()
            if (teams and name in teams.counted)
            or any(getattr(each, name) is not None for each in holders)
            or any(getattr(each, charge) for each in self.partitions.values())
        )

    @cached_property
    def least_max_wall(self) -> float:
        owners: list[Qos | Partition | Member] = [*self.qos.values(), *self.partitions.values()]
        owners += (member for x in self.accounts.values() for member in x.users.values())
        return min((each.max_wall for each in owners if each.max_wall), default=math.inf)

    @property
    def gpu_nodes(self) -> tuple[NodeGroup, ...]:
        return tuple(group for group in self.nodes if group.gpus)

    @property
    def node_groups(self) -> tuple[NodeGroup, ...]:
        """Those in service. A pool counts as one node."""
        return self._in_service

    @property
    def total_gpus(self) -> int:
        return self._total_gpus

    @property
    def priority_scale(self) -> int:
        """The most points that the site's own factors give together, as a yardstick for ours."""
        return max(round(sum(self.priority.weights.values())), _LEAST_PRIORITY_SCALE)

    def lineage(self, account: str) -> list[str]:
        """The account and those above it, up to and with the root."""
        names = [account]
        while names[-1] != ROOT:
            names.append(self.accounts[names[-1]].parent if names[-1] in self.accounts else ROOT)
        return names

    def account_of(self, user: str) -> str:
        """The first account that lists the user, or else the root."""
        return self._first_accounts.get(user, ROOT)

    def usual_cap(self, resource: str) -> int | None:
        """The `jobs` or `gpus` that most listed associations have. In a tie, the lowest."""
        if not (counts := self._member_caps[resource]):
            raise InputError("`*` stands for the users under `accounts`, and the site lists none")
        return min(counts, key=lambda cap: (-counts[cap], math.inf if cap is None else cap))

    @cached_property
    def _member_caps(self) -> dict[str, Counter[int | None]]:
        members = [each for account in self.accounts.values() for each in account.users.values()]
        return {name: Counter(getattr(x, name) for x in members) for name in ("jobs", "gpus")}

    @cached_property
    def _total_gpus(self) -> int:
        return self.gpus or sum(group.count * group.gpus for group in self.nodes)

    @cached_property
    def _in_service(self) -> tuple[NodeGroup, ...]:
        if not self.nodes:
            return (NodeGroup(gpus=self.total_gpus - self.out_of_service),)
        kept = 1 - self.out_of_service / self.total_gpus
        return tuple(x.replace(count=max(round(x.count * kept), 1)) for x in self.nodes)

    @cached_property
    def _account_roots(self) -> dict[str, str]:
        """Kept, since every value that is given this site checks it again."""
        return roots_of({name: x.parent for name, x in self.accounts.items() if name != ROOT})

    @cached_property
    def _first_accounts(self) -> dict[str, str]:
        accounts = reversed(self.accounts.items())
        return {user: name for name, account in accounts for user in account.users}

    def near_fits(self) -> list["Site"]:
        """The sites that fitted nearly as well as this one. Advice should hold under each."""
        if self.fitted is None:
            return []
        alone = self.replace(fitted=self.fitted.replace(near_fits=()))
        return [alone.replace(**dict(other)) for other in self.fitted.near_fits]
