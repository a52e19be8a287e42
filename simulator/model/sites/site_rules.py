"""Which account, QOS, partition, nodes and caps of a Slurm site hold for a job."""

import math
from dataclasses import dataclass
from typing import Literal

from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.site import Account, Cap, Member, Partition, Qos, Site

DEFAULT_QOS = "normal"
NO_ACCOUNT, NO_MEMBER, NO_PARTITION, NO_QOS = Account(), Member(), Partition(), Qos()
Resource = Literal["jobs", "gpus"]
Counter = tuple[str, ...]
"""Jobs that are counted together, such as ("user", "ana") or ("qos user", "high", "ana")."""


@dataclass(frozen=True)
class JobRules:
    account: str
    qos: str
    partition: str
    """Empty if the job names none and the site has no default."""
    caps: dict[Counter, Cap]
    """Every counter that the job adds to while it runs, with the cap that it must keep to start.

    The cap may be empty, and may differ between two jobs of one counter: a QOS can lift it.
    """
    most_gpus: float
    """The widest job that those caps ever admit."""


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
    partition = _partition_of(site, partition)

    names = [site.partitions.get(partition, NO_PARTITION).qos, qos]
    if site.qos.get(qos, NO_QOS).over_partition:
        names.reverse()
    levels = {name: site.qos[name] for name in names if name is not None and name in site.qos}
    caps: dict[Counter, Cap] = {}
    taken: dict[str, set[str]] = {"total": set(), "user": set(), "account": set()}
    for name, level in levels.items():
        for scope, owner in (("total", ""), ("user", user), ("account", account)):
            if scope != "user" or user:
                cap: Cap = getattr(level, scope)
                caps[f"qos {scope}", name, owner] = _without(cap, taken[scope])
                taken[scope] |= cap.limits
    for name in lineage:
        if name in site.limits.accounts:
            caps["account", name] = _without(site.limits.accounts[name], taken["total"])
    if user:
        lifted = taken["total"] & {"gpus"} | (taken["user"] | taken["account"]) & {"jobs"}
        caps["member", account, user] = _without(member, lifted)
        caps["user", user] = site.limits.users.get(user, site.limits.user)

    per_job = [level.job_gpus for level in levels.values()] + [member.job_gpus]
    widths = [next((most for most in per_job if most is not None), math.inf)]
    widths += [cap.gpus for cap in caps.values() if cap.gpus is not None]
    widths += [0 for cap in caps.values() if cap.jobs == 0]
    return JobRules(account, qos, partition, caps, min(widths))


def default_time(site: Site, partition: str) -> float | None:
    return site.partitions.get(_partition_of(site, partition), NO_PARTITION).default_time


def _partition_of(site: Site, named: str) -> str:
    """Of several, the first is taken."""
    defaults = (name for name, entry in site.partitions.items() if entry.default)
    return named.partition(",")[0] or next(defaults, "")


def usable_groups(site: Site, partition: str, gpu_type: str) -> list[int]:
    """The indices of the node groups that take a job. Give the partition that `job_rules` found."""
    current_stop().check()
    return [
        index
        for index, group in enumerate(site.node_groups)
        if (not partition or not group.partitions or partition in group.partitions)
        and (not gpu_type or group.type is None or group.type.lower() == gpu_type.lower())
    ]


def placements(
    site: Site, partition: str, gpu_type: str, gpus: float, nodes: float = math.nan
) -> list[tuple[list[int], int]]:
    """For each GPU type that can ever hold the job, its node groups and the job's node count."""
    groups = site.node_groups
    by_type: dict[str | None, list[int]] = {}
    for index in usable_groups(site, partition, gpu_type):
        by_type.setdefault(groups[index].type, []).append(index)
    found = []
    for indices in by_type.values():
        if site.nodes and not math.isnan(nodes):
            counts = [min(int(nodes), math.ceil(gpus))]
        else:
            counts = sorted({math.ceil(gpus / groups[index].gpus) for index in indices})
        for count in counts:
            if sum(groups[i].count for i in indices if groups[i].gpus * count >= gpus) >= count:
                found.append((indices, count))
                break
    return found


def _without(cap: Cap, lifted: set[str]) -> Cap:
    return Cap(**{resource: getattr(cap, resource) for resource in cap.limits - lifted})
