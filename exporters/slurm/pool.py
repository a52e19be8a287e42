"""The QOS and the settings of slurm.conf that queues for a pool need."""

import math
from typing import NamedTuple

from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.slurm.job_submit import gres_of
from queuetune.simulator.model.targets import slurm_caps, slurm_priorities

_PRIORITY_WEIGHT = 1_000_000
_WEEK = 7 * 86_400
# Slurm's default and its most, in minutes.
_WINDOWS = 1440, 43_200


class PoolSetting(NamedTuple):
    field: str
    entry: str
    """One item of a list, such as `bf_window=`."""
    value: str


def backfill_window(plan: ExportPlan) -> int:
    """The first blocked job can start, at the latest, when the longest limit has passed."""
    least, most = _WINDOWS
    return min(max(math.ceil((plan.longest_limit or _WEEK) / 60), least), most)


def pool_settings(plan: ExportPlan) -> list[PoolSetting]:
    backfills = plan.config.backfill != "none"
    rows = [
        ("PriorityType", "", "priority/multifactor"),
        ("PriorityWeightQOS", "", str(_PRIORITY_WEIGHT)),
        ("SchedulerType", "", "sched/backfill" if backfills else "sched/builtin"),
    ]
    if backfills:
        # Only the first blocked job gets a reservation, as in the simulation.
        rows.append(("SchedulerParameters", "bf_job_part_count_reserve=", "1"))
        rows.append(("SchedulerParameters", "bf_window=", str(backfill_window(plan))))
    if slurm_caps(plan.config, plan.gpus):
        rows.append(("AccountingStorageTRES", "", f"gres/{gres_of(plan)}"))
        rows.append(("AccountingStorageEnforce", "", "associations,limits"))
    return [PoolSetting(*row) for row in rows]


def conf_lines(plan: ExportPlan) -> str:
    values = {"JobSubmitPlugins": ["lua"]}
    for field, entry, value in pool_settings(plan):
        values.setdefault(field, []).append(entry + value)
    lines = [
        f"# {plan.heading}",
        "# install.sh sets these in slurm.conf. If a tool manages that file, give it them too.",
        "# Each line replaces the one there. Where that holds a list, add to the list.",
        *(f"{field}={','.join(items)}" for field, items in values.items()),
    ]
    return "\n".join(lines) + "\n"


def qos_values(plan: ExportPlan) -> dict[str, object]:
    """What the scripts that check, create and delete the QOS are filled in with."""
    gres, caps = gres_of(plan), slurm_caps(plan.config, plan.gpus)
    rows = zip(plan.names, slurm_priorities(plan.config), strict=True)
    definitions = [
        f"  define {name} Priority={priority} GrpTRES=gres/{gres}={caps[index] if caps else -1}"
        for index, (name, priority) in enumerate(rows)
    ]
    return {
        "gres": gres,
        "capped": int(bool(caps)),
        "names": ",".join(plan.names),
        "definitions": "\n".join(definitions),
    }
