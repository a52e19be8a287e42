"""What can be written to a Slurm site."""

import re

from queuetune.simulator.model.sites.entitlements import ROOT, Limits
from queuetune.simulator.model.sites.setting_table import Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import places_meant
from queuetune.simulator.model.workload import Workload

PARTITION_QOS = "partition-"
"""Starts the name of the QOS in which a fit puts a partition's caps."""
# A site has no field for these. They start the sentences of `not_modelled` that tell of them.
NO_LIMITS = "AccountingStorageEnforce lacks `limits`"
NO_WEIGHTS = "PriorityType=priority/basic"
LICENCES_BLOCK = "SchedulerParameters has bf_licenses"
# sacctmgr reads commas, quotes and equals signs in a name as its own syntax.
_NAME = re.compile(r"\w[-\w.@+$]*", re.ASCII)
_RANGES = {
    "backfill.reservations": (1, 100_000, "from 1 to 100,000, or all"),
    "backfill.window": (60, 30 * 86_400, "from a minute to 30 days"),
    "priority.max_age": (60, None, "a minute or more"),
    "priority.period": (60, None, "a minute or more"),
    "priority.half_life": (60, None, "a minute or more, unless past use is reset instead"),
    "partitions.*.priority": (0, 65_533, "up to 65,533"),
    "partitions.*.tier": (0, 65_533, "up to 65,533"),
}


def relative_caps(qos: str) -> str:
    """Starts the sentence that tells of a QOS with the flag Relative."""
    return f"Relative on the QOS {qos!r}: its caps are"


def why_not_written(site: Site, place: Place) -> str | None:
    setting = setting_at(place)
    if site.fitted and setting.group != "caps":
        return "the site was fitted to a history, so its real value is not known"
    names = {name for each in places_meant(site, place) for name in each}
    if unsafe := sorted(name for name in names if not _NAME.fullmatch(name)):
        return f"Slurm's commands cannot be given that name safely: {unsafe[0][:100]!r}"
    if setting.group == "caps" and _told(site, NO_LIMITS):
        return f"{NO_LIMITS}, so no cap would hold"
    if place[0] == "qos" and place[-1] == "gpus" and _told(site, relative_caps(place[1])):
        return "that QOS has the flag Relative, so Slurm would take the count for a percentage"
    if setting.group in ("priority", "quotas") and _told(site, NO_WEIGHTS):
        return f"it counts for nothing under {NO_WEIGHTS}"
    if place[0] == "backfill":
        if not (setting.slurm and site.backfill.enabled):
            return "switching backfill on or off takes a restart of slurmctld"
        if place[1] == "window" and why_not_value(place, site.backfill.window):
            return "Slurm plans at most 30 days ahead, so the site's window is not the real one"
    if place[:2] == ("limits", "users"):
        return "Slurm caps one user only within an account, as `accounts.NAME.users.NAME` does"
    if place[:2] == ("limits", "user") and not _tells_apart(site.limits, place[-1]):
        return "the new cap would also hold for those under `limits.users`, whom the figures exempt"
    if place == ("accounts", ROOT, "shares"):
        return "the root account has no siblings to share with"
    if partition_of(site, place) and place[2] != "user":
        return "the fit made that QOS up, to hold a cap on each user"
    return None


def why_not_value(place: Place, value: object) -> str | None:
    """For a value that a site file may have, and Slurm would refuse or replace with its default."""
    least, most, words = _RANGES.get(setting_at(place).path, (0, None, ""))
    if isinstance(value, int | float) and not least <= value <= (most or value):
        return f"Slurm takes {words}"
    return None


def is_sought(site: Site, place: Place) -> bool:
    """A fit sees a cap on each user, but not whether a QOS or the associations hold it."""
    # By the table's own steps, since an account or a user may be named `user`.
    steps = setting_at(place).steps
    return steps[-2:-1] == ("user",) and (steps[0] == "limits" or bool(site.fitted))


def partition_of(site: Site, place: Place) -> str:
    """The partition that a fit's own QOS stands for. Empty for any other place."""
    made_up = site.fitted and place[0] == "qos" and place[1].startswith(PARTITION_QOS)
    return place[1].removeprefix(PARTITION_QOS) if made_up else ""


def why_no_queues(site: Site) -> str | None:
    return f"points count for nothing under {NO_WEIGHTS}" if _told(site, NO_WEIGHTS) else None


def why_no_share(site: Site, jobs: Workload | None) -> str | None:
    """A share is a count of licences, which leaves every QOS and limit of the site as it is."""
    if _told(site, LICENCES_BLOCK):
        return f"{LICENCES_BLOCK}, so a job that waits for its share would hold up all others"
    if jobs is not None and (jobs.gpus % 1).any():
        return "some jobs hold a part of a GPU, and a share counts whole ones"
    return None


def _tells_apart(limits: Limits, resource: str) -> bool:
    """The script knows a user with caps of their own only by a value other than today's.

    A new cap goes on a QOS, and so spares nobody.
    """
    today, own = getattr(limits.user, resource), limits.users.values()
    return all(today is not None and getattr(cap, resource) != today for cap in own)


def _told(site: Site, opening: str) -> bool:
    return any(sentence.startswith(opening) for sentence in site.not_modelled)
