"""A change's settings in Slurm's own terms, as the rows that the scripts' awk programs read."""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from queuetune.base.errors import InputError
from queuetune.exporters.plan import Edit, ExportPlan
from queuetune.exporters.slurm.job_submit import gres_of, licences, replaced_queues
from queuetune.simulator.exportable.slurm import is_sought, partition_of, why_not_value
from queuetune.simulator.model.sites.ordering import BackfillRules
from queuetune.simulator.model.sites.setting_table import (
    ANY_NAME,
    SETTINGS,
    Setting,
    setting_at,
    settings_under,
)
from queuetune.simulator.model.sites.site_change import places_meant

_KINDS = {
    "priority": "conf",
    "backfill": "conf",
    "partitions": "partition",
    "qos": "qos",
    "accounts": "assoc",
    "limits": "assoc",
}
# Unlike a QOS or a partition, these differ among the GPU jobs of any site.
_ALWAYS_ORDER = ("age", "fair_share", "size", "gpus")


class Wanted(NamedTuple):
    """One setting. In `edits.awk`, `how` is `set`, or `jobs` for MaxJobs and GrpJobs together."""

    how: str
    kind: str
    name: str
    user: str
    field: str
    entry: str
    """One item of a list, such as `bf_window=`."""
    before: str
    after: str
    unset: str = ""
    """What holds while it is not set."""
    needs: str = ""

    def line(self, value: str) -> str:
        owner = {"qos": "QOS", "partition": "partition", "assoc": "account"}.get(self.kind)
        where = f"{owner} {self.name}" if owner else "slurm.conf"
        where += self.user and f", user {self.user}"
        if self.user == ANY_NAME:
            where = "each association with the usual cap"
        what = "MaxJobs or GrpJobs" if self.how == "jobs" else self.field
        setting = f"{what}={self.entry}{value}" if value else f"{what} {self.entry[:-1]}".strip()
        return f"{where}: {setting}{'' if value else ' unset'}"


class Sought(NamedTuple):
    """A cap on each user, which `find_cap.awk` must first find."""

    how: str
    qos: str
    partition: str
    resource: str
    before: str
    after: str
    needs: str
    place: str

    def line(self, value: str) -> str:
        return f"{self.place}, wherever install.sh finds it: {value or 'unset'}"


def wanted_rows(plan: ExportPlan) -> list[Wanted | Sought]:
    """For people to read, with one row for the usual cap."""
    had = {name: str(x) for name, (_, x) in replaced_queues(plan).items() if math.isfinite(x)}
    # Queues that were replaced leave their licences, for their jobs and for the undo.
    needs = "ours" if plan.replaced else ""
    shares = [
        Wanted(
            "set", "conf", "", "", "Licenses", f"{name}:", had.get(name, ""), str(most), "", needs
        )
        for name, most in licences(plan).items()
    ]
    return [*(_row(plan, edit) for edit in plan.edits), *shares]


def script_rows(plan: ExportPlan) -> Iterator[Wanted | Sought]:
    """With a row for each association that has the usual cap."""
    for row, edit in zip_longest(wanted_rows(plan), plan.edits):
        if isinstance(row, Wanted) and row.user == ANY_NAME:
            meant = places_meant(plan.site, edit.place, plan.config.site or ())
            yield from (row._replace(name=place[1], user=place[3]) for place in meant)
        else:
            yield row


def weight_rows(plan: ExportPlan) -> list[tuple[str, ...]]:
    """Today's weights, where the change's points or its own weights stand beside them."""
    if not (plan.routes and any(plan.points)) and all(x.place[0] != "priority" for x in plan.edits):
        return []
    rows = settings_under("priority")
    return [
        ("weight", *_field(plan, rows[name]), f"{weight:.0f}", str(int(name in _ALWAYS_ORDER)))
        for name, weight in plan.site.priority.weights.items()
    ]


def columns(kind: str) -> list[str]:
    """sacctmgr's names for the table's settings of a QOS or an association."""
    rows = (x for x in SETTINGS if x.slurm and _KINDS.get(x.steps[0]) == kind)
    return list(dict.fromkeys(x.slurm for x in rows))


def _row(plan: ExportPlan, edit: Edit) -> Wanted | Sought:
    place, setting = edit.place, setting_at(edit.place)
    if reason := why_not_value(place, edit.after):
        raise InputError(f"{'.'.join(place)} cannot be {edit.after:g}, because {reason}.")
    before, after = (_spelt(setting, value) for value in (edit.before, edit.after))
    field, entry = _field(plan, setting)
    needs = {"caps": "limits", "quotas": "priority"}.get(setting.group, setting.group)
    needs += " gpus" * (place[-1] == "gpus")
    if is_sought(plan.site, place):
        partition = partition_of(plan.site, place)
        qos = place[1] if place[0] == "qos" and not partition else ""
        return Sought("find", qos, partition, place[-1], before, after, needs, ".".join(place))
    names = [name for name, step in zip(place, setting.steps, strict=True) if step == ANY_NAME]
    name, user, *_ = *names, "", ""
    unset = "0" if setting.unit == "points" else ""
    if place[0] == "backfill":
        unset = _spelt(setting, getattr(BackfillRules(), place[1]))
    how = "jobs" if user and place[-1] == "jobs" else "set"
    return Wanted(how, _KINDS[place[0]], name, user, field, entry, before, after, unset, needs)


def caps_by_partition(plan: ExportPlan) -> list[str]:
    """The caps that change only for the jobs of `--partition`."""
    rows = wanted_rows(plan) if plan.target == "slurm" and plan.options.partitions else []
    return [row.place for row in rows if isinstance(row, Sought) and not row.partition]


def _field(plan: ExportPlan, setting: Setting) -> tuple[str, str]:
    if setting.group == "backfill":
        return "SchedulerParameters", f"{setting.slurm}="
    return setting.slurm, f"gres/{gres_of(plan)}=" if setting.steps[-1] == "gpus" else ""


def _spelt(setting: Setting, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or isinstance(value, str):
        return {None: "", "all": "0"}.get(value, str(value))
    if setting.unit != "seconds":
        return f"{value:.0f}"
    minutes = math.ceil(value / 60)
    if setting.group == "backfill":
        return str(minutes)
    return f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:00"
