"""A site with a change installed, which may have been searched on another model of the cluster."""

import math
from collections.abc import Iterable, Sequence

from queuetune.base.errors import InputError
from queuetune.simulator.exportable.slurm import is_sought, partition_of
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import as_installed
from queuetune.simulator.model.sites.installed import ChangedSetting, InstalledQueue
from queuetune.simulator.model.sites.setting_table import ANY_NAME, Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, added_entries, value_at
from queuetune.simulator.model.sites.site_rules import DEFAULT_QOS, NO_PARTITION
from queuetune.simulator.wording import format_setting

# Release 0.2.0 left its bounds on Kubernetes to three digits.
_ROUNDING = 0.01
_MOST_GROWTH = 2


def settings_changed(config: Config, made_for: Site) -> list[ChangedSetting]:
    values = ((place, value_at(made_for, place), x) for place, x in (config.site or {}).items())
    return [ChangedSetting(setting=at, was=was, now=now) for at, was, now in values if was != now]


def located(changed: Iterable[ChangedSetting], made_for: Site, site: Site) -> list[ChangedSetting]:
    """The same settings where this site keeps them. Raises if it lacks what one of them names."""
    found = []
    for each in changed:
        if made_for.scheduler == "slurm" and is_sought(made_for, each.setting):
            found += [each.replace(setting=place) for place in _cap_places(each, made_for, site)]
            continue
        places = [each.setting]
        if lacking := added_entries(places, site) - added_entries(places, made_for):
            raise InputError(f"the site has no {'.'.join(min(lacking))}")
        found.append(each)
    return found


def stands(changed: Iterable[ChangedSetting], site: Site) -> bool:
    return all(value_at(site, each.setting) == each.now for each in changed)


def applied(changed: Iterable[ChangedSetting], site: Site) -> Site:
    """Only the settings that still have their earlier value change."""
    due = {x.setting: x.now for x in changed if value_at(site, x.setting) == x.was}
    return SiteChange(due).applied_to(site)


def set_otherwise(changed: Iterable[ChangedSetting], site: Site) -> list[str]:
    """A sentence on each setting that lacks the change's value."""
    return [
        f"The change set {row.words_at(each.setting)} to {format_setting(row, each.now)}, but the "
        f"site has {format_setting(row, value)}, which stays."
        for each in changed
        for row, value in [(setting_at(each.setting), value_at(site, each.setting))]
        if value != each.now
    ]


def carried_over(
    queues: Sequence[InstalledQueue], made_for: Site, site: Site
) -> tuple[InstalledQueue, ...]:
    """As install.sh leaves them: a fit's points are scaled, and a share is a number of GPUs."""
    fitted = made_for.priority.weights if made_for.fitted else {}
    real = sum(site.priority.weights[name] for name, weight in fitted.items() if weight)
    scale = real / sum(fitted.values()) if real else 1
    shrunk = made_for.total_gpus / site.total_gpus
    return tuple(
        queue.replace(
            points=math.floor(queue.points * scale + 0.5),
            max_share=queue.max_share and min(queue.max_share * shrunk, 1),
        )
        for queue in queues
    )


def queues_of(config: Config, made_for: Site, site: Site) -> tuple[InstalledQueue, ...]:
    queues = as_installed(config, made_for) if config.brings_queues else ()
    return carried_over(queues, made_for, site)


def same_queues(
    ours: Sequence[InstalledQueue], theirs: Sequence[InstalledQueue], gpus: int
) -> bool:
    """Up to names and rounding."""

    def alike(one: InstalledQueue, other: InstalledQueue) -> bool:
        bounds = zip(one.bounds, other.bounds, strict=True)
        return (
            all(math.isclose(x or 0, y or 0, rel_tol=_ROUNDING) for x, y in bounds)
            and math.isclose(one.points, other.points, rel_tol=_ROUNDING / 10)
            and abs((one.max_share or 2) - (other.max_share or 2)) * gpus < 1
        )

    return len(ours) == len(theirs) and all(map(alike, ours, theirs))


def may_be_one_cluster(earlier: Site, site: Site) -> bool:
    """Nodes, accounts and teams come and go, but most of them stay."""
    sizes = sorted((earlier.total_gpus, site.total_gpus))
    if earlier.scheduler != site.scheduler or sizes[1] > _MOST_GROWTH * sizes[0]:
        return False
    names = set() if earlier.fitted else _names(earlier)
    return 2 * len(names & _names(site)) >= len(names)


def _names(site: Site) -> set[str]:
    teams = site.kueue or site.volcano
    users = (user for account in site.accounts.values() for user in account.users)
    return {
        *site.partitions,
        *site.accounts,
        *users,
        *(x.name for x in (teams.queues if teams else ())),
    }


def _cap_places(cap: ChangedSetting, made_for: Site, site: Site) -> list[Place]:
    """A fit sees a cap on each user, which a site that was read has in a QOS or its accounts."""
    place, resource = cap.setting, cap.setting[-1]
    listed = not added_entries([place], site)
    if listed and value_at(site, place) in {cap.was, cap.now} - {None}:
        return [place]
    members = [each for account in site.accounts.values() for each in account.users.values()]
    names = {DEFAULT_QOS, *(x.default_qos for x in members)}
    names |= {account.default_qos for account in site.accounts.values()}
    partition = partition_of(made_for, place)
    own = site.partitions.get(partition, NO_PARTITION).qos
    names |= {own} if partition else {each.qos for each in site.partitions.values()}
    places: list[Place] = [("qos", name, "user", resource) for name in site.qos if name in names]
    places += [("accounts", ANY_NAME, "users", ANY_NAME, resource)] * bool(members)
    for value in (cap.now, cap.was):
        if value is not None and (found := [x for x in places if value_at(site, x) == value]):
            return found
    if listed:
        return [place]
    return [("qos", own, "user", resource) if own else ("limits", "user", resource)]
