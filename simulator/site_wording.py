"""A site in plain words."""

from collections import Counter
from collections.abc import Iterator

from queuetune.base.words import all_of, as_clause, capitalized, counted, some_of
from queuetune.simulator.installed_wording import describe_installed
from queuetune.simulator.model.admission import amount_in_words
from queuetune.simulator.model.sites.entitlements import ROOT, Cap, Partition, Qos
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.ordering import BackfillRules, Priority
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.preemption_wording import describe_preemption
from queuetune.simulator.team_wording import describe_team_queues, describe_team_rules
from queuetune.simulator.wording import format_duration, format_moment

_MOST_OF_A_KIND = 6
_NOT_THE_REAL_ONES = (
    "The model's priorities and backfill were fitted to the recorded waits. "
    "They are not the scheduler's real settings."
)


def describe_site(site: Site) -> list[str]:
    """One sentence for each rule, such as `Each user runs at most 8 jobs at once.`"""
    sentences = [_describe_size(site)]
    if out := site.out_of_service:
        when = "In the model" if site.fitted else "At a usual moment"
        sentences.append(f"{when}, {out:,} of them are out of service.")
    if site.scheduler == "slurm":
        no_cap = "No cap shows in the record." if site.fitted else "No user or account has a cap."
        sentences += _few(list(_describe_caps(site)), "caps") or [no_cap]
        sentences += _few(list(_describe_requests(site)), "limits on one job")
        rules = [*_describe_order(site), _describe_backfill(site.backfill)]
        if site.fitted:
            rules = [_NOT_THE_REAL_ONES, *(f"In the model, {as_clause(x)}" for x in rules)]
        sentences += [*rules, *_few(describe_preemption(site), "rules of preemption")]
    if teams := site.kueue or site.volcano:
        sentences += [*_few(describe_team_queues(teams), "queues"), *describe_team_rules(teams)]
    sentences += describe_installed(site)
    if site.outages:
        lost = format_duration(sum(outage.until - outage.start for outage in site.outages))
        sentences.append(
            f"No job starts during {counted(len(site.outages), 'outage')}, {lost} in all."
        )
    sentences += _few(_describe_reservations(site), "reservations")
    return [*sentences, *describe_fitted_part(site)]


def describe_fitted_part(site: Site) -> list[str]:
    """A sentence if the site was fitted to the recent part of a history only, else none."""
    if not site.fitted or (since := site.fitted.since) is None:
        return []
    moment = format_moment(since)
    return [f"The cluster behaved otherwise before about {moment}, so only later jobs were fitted."]


def _describe_size(site: Site) -> str:
    if not site.nodes:
        return f"{counted(site.total_gpus, 'GPU')} in one pool."
    groups = [describe_nodes(group) for group in site.nodes[:_MOST_OF_A_KIND]]
    if more := sum(group.count for group in site.nodes[_MOST_OF_A_KIND:]):
        groups.append(f"and {counted(more, 'more node')}")
    return f"{counted(site.total_gpus, 'GPU')}: {'; '.join(groups)}."


def describe_nodes(group: NodeGroup) -> str:
    held = [counted(group.gpus, f"{group.type} GPU" if group.type else "GPU")] * bool(group.gpus)
    held += [amount_in_words(x, y) for x in ("cpus", "memory") if (y := getattr(group, x))]
    partitions = f" in {', '.join(group.partitions)}" if group.partitions else ""
    return f"{counted(group.count, 'node')} of {all_of(held)}{partitions}"


def _describe_reservations(site: Site) -> list[str]:
    nodes = Counter[str | None]()
    for group in site.nodes:
        nodes.update(dict.fromkeys(group.reservations, group.count))
    said = []
    for each in site.reservations:
        what = counted(each.gpus, "GPU") if each.gpus else "the whole cluster"
        what = counted(nodes[each.name], "node") if nodes[each.name] else what
        who = f"Reservation {each.name}" if each.name else "A reservation"
        length = format_duration(each.until - each.start)
        said.append(f"{who} takes {what} for {length} from {format_moment(each.start)}.")
    return said


def _describe_caps(site: Site) -> Iterator[str]:
    limits = site.limits
    caps: list[tuple[str, Cap, str]] = [("Each user", limits.user, "")]
    caps += [(f"User {name}", cap, "") for name, cap in limits.users.items()]
    caps += [(f"Account {name}", cap, "") for name, cap in limits.accounts.items()]
    homes_of: dict[str | None, list[str]] = {}
    for home, partition in site.partitions.items():
        homes_of.setdefault(partition.qos, []).append(home)
    for name, qos in site.qos.items():
        homes = homes_of.get(name)
        where = f"partition {', '.join(homes)}" if homes else f"QOS {name}"
        caps += [(capitalized(where), qos.total, "")]
        caps += [
            ("Each user", qos.user, f" in {where}"),
            ("Each account", qos.account, f" in {where}"),
        ]
    members: dict[Cap, list[tuple[str, str]]] = {}
    for name, account in site.accounts.items():
        for user, member in account.users.items():
            cap = Cap.model_construct(**{x: getattr(member, x) for x in Cap.model_fields})
            members.setdefault(cap, []).append((user, name))
    for cap, ((user, name), *others) in members.items():
        if others:
            caps.append((f"Each of {len(others) + 1:,} users", cap, " in their account"))
        else:
            caps.append((f"User {user}", cap, f" in account {name}"))
    for who, cap, where in caps:
        if most := [amount_in_words(*limit) for limit in cap.limits.items()]:
            yield f"{who} runs at most {all_of(most)} at once{where}."
    times = {"": site.max_time} | {
        f" in partition {x}": y.max_time for x, y in site.partitions.items()
    }
    for where, seconds in times.items():
        if seconds:
            yield f"A job's time limit{where} is at most {format_duration(seconds)}."
    for name, qos in site.qos.items():
        if qos.job_gpus is not None:
            yield f"A job in QOS {name} has at most {counted(qos.job_gpus, 'GPU')}."


def _describe_requests(site: Site) -> Iterator[str]:
    owners: dict[str, Qos | Partition] = {f"QOS {x}": y for x, y in site.qos.items()}
    owners |= {f"partition {x}": y for x, y in site.partitions.items()}
    by_limit: dict[float | None, list[str]] = {}
    for name, owner in owners.items():
        by_limit.setdefault(owner.max_wall, []).append(name)
    for seconds, names in by_limit.items():
        if seconds:
            yield f"A job in {some_of(names)} may ask for at most {format_duration(seconds)}."
    if whole := [name for name, partition in site.partitions.items() if partition.exclusive]:
        yield f"Jobs take whole nodes in {some_of(whole)}."


def _describe_order(site: Site) -> Iterator[str]:
    if len({partition.tier for partition in site.partitions.values()}) > 1:
        yield "Jobs of a partition with a higher tier go first."
    factors = sorted(_factors(site.priority), key=lambda factor: -factor[0])
    total = sum(weight for weight, _ in factors)
    if total == site.priority.age:
        yield "Jobs go in order of arrival."
        return
    parts = [f"{_part(weight / total)} {what}" for weight, what in factors if weight]
    yield f"Priority is {', '.join(parts)}."
    if site.priority.fair_share and (accounts := len(site.accounts.keys() - {ROOT})):
        yield f"Fair-share goes by {counted(accounts, 'account')}, and then by user."


def _part(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"


def _factors(rule: Priority) -> list[tuple[float, str]]:
    memory = f"halves in {format_duration(rule.half_life)}" if rule.half_life else "never fades"
    return [
        (rule.fair_share, f"fair-share (past use {memory})"),
        (rule.age, f"time waited (up to {format_duration(rule.max_age)})"),
        (rule.size, f"size ({'small' if rule.favor_small else 'large'} jobs first)"),
        (rule.gpus, "GPU count"),
        (rule.qos, "QOS"),
        (rule.partition, "partition"),
    ]


def _describe_backfill(rules: BackfillRules) -> str:
    if not rules.enabled:
        return "No job starts ahead of one that is waiting for its nodes."
    if rules.reservations == 0:
        return "Any job that fits starts, even if that delays a blocked one."
    protected = {"all": "any blocked job", 1: "the first blocked job"}.get(
        rules.reservations, f"the first {rules.reservations} blocked jobs"
    )
    return (
        f"A job may start out of turn unless that delays {protected} "
        f"due to start within {format_duration(rules.window)}."
    )


def _few(sentences: list[str], what: str) -> list[str]:
    more = len(sentences) - _MOST_OF_A_KIND
    if more < 2:
        return sentences
    return [*sentences[:_MOST_OF_A_KIND], f"There are {more:,} more {what}."]
