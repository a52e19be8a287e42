"""The site: a cluster as it runs today, with its nodes, caps and priority rule."""

import math
from collections import Counter
from collections.abc import Sized
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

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
from queuetune.simulator.model.sites.entitlements import (
    ROOT,
    Account,
    Cap,
    Limits,
    Member,
    Partition,
    Preemption,
    Qos,
)
from queuetune.simulator.model.sites.field_types import Moment, Name, Sentence, Span
from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.nodes import (
    MAX_NODES,
    Elsewhere,
    NodeGroup,
    Outage,
    Reservation,
)
from queuetune.simulator.model.sites.ordering import BackfillRules, Priority
from queuetune.simulator.model.sites.team_queues import KueueSetup, VolcanoSetup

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
            if owner == self.scheduler:
                continue
            default = Site.model_fields[section].get_default(call_default_factory=True)
            if getattr(self, section) != default:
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
    def sizes_nodes(self) -> bool:
        """Whether CPUs or memory bound what some node holds."""
        return any(group.cpus or group.memory for group in self.nodes)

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
