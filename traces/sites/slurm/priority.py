"""The order of waiting jobs, and backfill."""

from typing import Any

from queuetune.simulator.exportable.slurm import LICENCES_BLOCK, NO_WEIGHTS
from queuetune.simulator.model.sites.setting_table import settings_under
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.rows import GPU

_FLAGS_LEFT_OUT = {
    "NO_FAIR_TREE": "users are ranked by Fair Tree",
    "DEPTH_OBLIVIOUS": "users are ranked by Fair Tree",
    "ACCRUE_ALWAYS": "a job ages only once it is eligible",
    "SMALL_RELATIVE_TO_TIME": "a job's size does not depend on its time limit",
    "INCR_ONLY": "a job's priority may fall",
    "MAX_TRES_GRES": "a job is charged the sum for its CPUs, memory and GPUs",
}
_FLAGS_THAT_FIT = ("MAX_TRES", "FAIR_TREE", "CALCULATE_RUNNING")


def read_priority(dumps: Dumps, left_out: LeftOut) -> dict[str, Any]:
    if dumps.text("PriorityType") == "priority/basic":
        left_out.note(f"{NO_WEIGHTS}: no weight or point counts until that is multifactor.")
        return {}
    rule: dict[str, Any] = {}
    for ours, setting in settings_under("priority").items():
        if setting.unit != "choice" and ours != "gpus":
            row = dumps.setting(name := setting.slurm)
            value = row.seconds(name) if setting.unit == "seconds" else row.number(name)
            if value or (value == 0 and ours == "half_life"):
                rule[ours] = value
    # Only from a whole slurm.conf can it be told that a setting is not there.
    told = {"accountingstoragetype", "slurmctldhost", "controlmachine"} & dumps.settings.keys()
    if told and not dumps.has_accounting and (rule.pop("age", 0) + rule.pop("fair_share", 0)):
        left_out.note(
            "The weights of age and fair-share are left out, as Slurm does not apply them: "
            "AccountingStorageType is not slurmdbd."
        )
    weights = dumps.setting("PriorityWeightTRES").weights("PriorityWeightTRES")
    rule["gpus"] = weights.pop(GPU, 0)
    if others := [name for name, weight in weights.items() if weight]:
        left_out.note("PriorityWeightTRES for {}: only GPUs add priority.", *others)
    for flag in map(str.upper, dumps.words("PriorityFlags")):
        if flag not in _FLAGS_THAT_FIT:
            other = "every factor is from 0 to 1" if "NO_NORMAL" in flag else "it changes nothing"
            instead = _FLAGS_LEFT_OUT.get(flag, other)
            left_out.note(f"PriorityFlags={flag[:100]}: in the model, {instead}.")
    return rule | {"favor_small": dumps.setting(name := "PriorityFavorSmall").is_on(name)}


def read_backfill(dumps: Dumps, left_out: LeftOut) -> dict[str, Any]:
    if dumps.text("SchedulerType") == "sched/builtin":
        return {"enabled": False}
    options = dumps.options("SchedulerParameters")
    if "bf_licenses" in options.cells:
        left_out.note(f"{LICENCES_BLOCK}: in the model, no job waits for a licence.")
    rule: dict[str, Any] = {"enabled": options.number("bf_interval") != -1}
    for ours, setting in settings_under("backfill").items():
        if setting.slurm and (value := options.number(setting.slurm)):
            rule[ours] = value * (60 if setting.unit == "seconds" else 1)
    return rule
