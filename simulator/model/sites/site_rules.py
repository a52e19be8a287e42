"""Which account, QOS, partition and caps of a Slurm site hold for a job."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.entitlements import (
    Account,
    Cap,
    Member,
    Partition,
    Qos,
    type_in,
)
from queuetune.simulator.model.sites.placement import Shape, names_in, usable_groups
from queuetune.simulator.model.sites.site import Site

DEFAULT_QOS = "normal"
NO_ACCOUNT, NO_MEMBER, NO_PARTITION, NO_QOS = Account(), Member(), Partition(), Qos()
MOST_PARTITIONS_OF_A_JOB = 64
Counter = tuple[str, ...]
"""Jobs that are counted together, such as ("user", "ana") or ("qos user", "high", "ana")."""


@dataclass(frozen=True)
class JobRules:
    account: str
    qos: str
    partition: str
    """Empty if the job names none and the site has no default."""
    levels: tuple[str, ...]
    """The QOS whose limits hold, in the order in which Slurm looks at them."""
    caps: dict[Counter, dict[str, float]]
    """Every counter that the job adds to while it runs, with the limits that it must keep to start.

    They may be none, and may differ between two jobs of one counter: a QOS can lift them.
    """
    most_gpus: float
    """The widest job that those caps ever admit."""
    max_wall: float
    default_time: float | None


def job_rules(
    site: Site, user: str = "", account: str = "", qos: str = "", partition: str = ""
) -> JobRules:
    """Fill in what a job leaves out, as Slurm does. The first place that sets a cap wins."""
    current_stop().check()
    account = account or site.account_of(user)
    lineage = site.lineage(account)
    member = site.accounts.get(account, NO_ACCOUNT).users.get(user, NO_MEMBER)
    inherited = (site.accounts[name].default_qos for name in lineage if name in site.accounts)
    qos = qos or member.default_qos or next(filter(None, inherited), DEFAULT_QOS)
    partition = partitions_of(site, partition)[0]
    home = site.partitions.get(partition, NO_PARTITION)

    names = [home.qos, qos]
    if site.qos.get(qos, NO_QOS).over_partition:
        names.reverse()
    levels = {name: site.qos[name] for name in names if name is not None and name in site.qos}
    caps: dict[Counter, dict[str, float]] = {}
    taken: dict[str, set[str]] = {"total": set(), "user": set(), "account": set()}
    for name, level in levels.items():
        for scope, owner in (("total", ""), ("user", user), ("account", account)):
            if scope != "user" or user:
                cap: Cap = getattr(level, scope)
                caps[f"qos {scope}", name, owner] = _without(cap, taken[scope])
                taken[scope] |= cap.limits.keys()
    for name in lineage:
        if name in site.limits.accounts:
            caps["account", name] = _without(site.limits.accounts[name], taken["total"])
    if user:
        lifted = taken["total"] - {"jobs"} | (taken["user"] | taken["account"]) & {"jobs"}
        caps["member", account, user] = _without(member, lifted)
        caps["user", user] = site.limits.users.get(user, site.limits.user).limits

    owners: list[Qos | Member] = [*levels.values(), member]
    widths = [_first(each.job_gpus for each in owners)]
    widths += [cap.get("gpus", math.inf) for cap in caps.values()]
    widths += [0 for cap in caps.values() if cap.get("jobs") == 0]
    max_wall = min(_first(each.max_wall for each in owners), home.max_wall or math.inf)
    default = min(home.default_time or math.inf, max_wall)
    return JobRules(
        account,
        qos,
        partition,
        tuple(levels),
        caps,
        min(widths),
        max_wall,
        default if default < math.inf else None,
    )


def partitions_of(site: Site, named: str) -> list[str]:
    """Those of a job's that have nodes, the highest tier first. Never none."""
    if "," not in named or named in site.partitions:
        defaults = (name for name, entry in site.partitions.items() if entry.default)
        return [named or next(defaults, "")]
    names = names_in(named)[:MOST_PARTITIONS_OF_A_JOB] or partitions_of(site, "")
    with_nodes = [name for name in names if usable_groups(site, name, "")] or names[:1]
    return sorted(with_nodes, key=lambda name: -site.partitions.get(name, NO_PARTITION).tier)


def asked_of(resource: str, job: Shape) -> float:
    """What a cap weighs before the job starts. Slurm holds only typed requests to a type's cap."""
    if kind := type_in(resource):
        return job.gpus if job.types == [kind] else 0
    return 1 if resource == "jobs" else float(getattr(job, resource))


def _first(limits: Iterable[float | None]) -> float:
    return next((most for most in limits if most is not None), math.inf)


def _without(cap: Cap, lifted: set[str]) -> dict[str, float]:
    return {resource: most for resource, most in cap.limits.items() if resource not in lifted}
