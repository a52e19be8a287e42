"""The scripts that check a change on a live Slurm, put it in and take it out."""

import hashlib
import shlex
from dataclasses import replace

from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.slurm.job_submit import gres_of, licences, lua_script
from queuetune.exporters.slurm.pool import pool_settings, qos_values
from queuetune.exporters.slurm.wanted import Sought, columns, script_rows, weight_rows

CHECK = Step(
    text="Copy this folder to the controller, and run each script there as root. This one checks "
    "the live settings and prints what would change, but changes nothing.",
    command="sh check.sh",
)
INSTALL = Step(
    text="As root on the controller, add one line to your job_submit.lua that runs queuetune.lua "
    "after your own rules, and add lua to JobSubmitPlugins if that lacks it.",
    command="sh install.sh",
)
UNINSTALL = Step(
    text="Put every setting and file back as it was, but for what you have changed since. It is "
    "safe to run twice, or after an install that was cut short.",
    command="sh uninstall.sh",
)
COPY = Step(
    text="If it says that slurm.conf has changed, copy that to the nodes that have one of their "
    "own; configless nodes get it by themselves. A backup controller also needs the Lua files."
)
HETEROGENEOUS = (
    "A heterogeneous job counts as one in the figures. Slurm shows the script its parts one by "
    "one, so each is routed by the GPUs up to and with its own. The last part joins the queue of "
    "the figures, and the job starts only when that part can; earlier ones may join another."
)
RECONFIGURE = (
    "If slurm.conf changes, as it does where Lua is off, install.sh and uninstall.sh run "
    "`scontrol reconfigure`. That drops what was set on partitions with scontrol alone, and from "
    "Slurm 23.11 it restarts slurmctld. If a tool manages slurm.conf, put the change there too, or "
    "its next run takes it out."
)
_WRITING = ("write", "script", "jobs")


def installed(plan: ExportPlan) -> Translation:
    """install.sh, uninstall.sh, and the Lua script if jobs are routed."""
    values, qos = _values(plan), ["change_qos"] * _makes_qos(plan)
    files = {"job_submit.lua": lua_script(plan, str(values["id"]))} if plan.routes else {}
    install = (*_checking(plan), *_WRITING, *qos, "install")
    files["install.sh"] = shell_script(plan, *install, **values)
    files["uninstall.sh"] = shell_script(plan, "live", *_WRITING, *qos, "uninstall", **values)
    return Translation(files=files, apply=[INSTALL], undo=[UNINSTALL])


def check_script(plan: ExportPlan) -> str:
    """The first half of the real export's install.sh, which only reads."""
    real = replace(plan, options=plan.options.replace(trial=False))
    checks = shell_script(real, *_checking(real), **_values(real))
    return f'{checks}echo "Nothing was changed, and nothing stands in the way of install.sh."\n'


def shell_script(plan: ExportPlan, *parts: str, **values: object) -> str:
    paths = [f"slurm/scripts/{part}.sh" for part in ("settings", *parts)]
    return plan.script("checks.sh", *paths, partitions=" ".join(plan.options.partitions), **values)


def _makes_qos(plan: ExportPlan) -> bool:
    return not (plan.overlay or plan.options.trial)


def _checking(plan: ExportPlan) -> list[str]:
    return ["live", "limits", *["check_pool"] * _makes_qos(plan), "check"]


def _values(plan: ExportPlan) -> dict[str, object]:
    def awk(*parts: str) -> str:
        return shlex.quote(plan.script(*(f"slurm/scripts/{part}.awk" for part in parts)))

    options, pool = plan.options, _makes_qos(plan)
    settings = [] if options.trial else list(script_rows(plan))
    rows = [*(weight_rows(plan) if plan.overlay else []), *settings]
    rows += [("pool", *row) for row in pool_settings(plan)] if pool else []
    qos = qos_values(plan) if pool else {}
    wanted = "\n".join(map("|".join, rows))
    # The same change has the same name on the cluster, whatever its file was called.
    identity = wanted + (lua_script(replace(plan, source="", mark=""), "") if plan.routes else "")
    identity += str(qos.get("definitions", ""))
    if any(isinstance(row, Sought) for row in settings):
        # These decide which limits the script finds.
        identity += repr((sorted({*options.partitions}), gres_of(plan)))
    return qos | {
        "id": hashlib.sha256(identity.encode()).hexdigest()[:12],
        "wanted": shlex.quote(wanted),
        "routes": int(plan.routes),
        "replaces": int(bool(plan.replaced) or pool),
        "pool": int(pool),
        "trial": int(options.trial),
        "sets_points": int(plan.overlay and plan.routes),
        "reorders": int(plan.routes or any(edit.place[0] == "priority" for edit in plan.edits)),
        "licences": int(bool(licences(plan)) and not options.trial),
        "accounting": int(
            any(row[1] not in ("conf", "partition") or row[0] == "find" for row in settings)
        ),
        "has_nodes": int(bool(plan.site.gpu_nodes)),
        "fitted": int(bool(plan.site.fitted)),
        "gres": gres_of(plan),
        "scope": ",".join(options.partitions),
        "qos_columns": ",".join([*columns("qos"), "Flags"]),
        "assoc_columns": ",".join([*columns("assoc"), "MaxJobs"]),
        "read_live": awk("live"),
        "compare": awk("compare"),
        "planner": awk("weights", "pool", "edits", "find_cap"),
        "limits": awk("limits"),
        "read_queue": awk("queue"),
        "keep_lines": awk("keep_lines"),
        "set_line": awk("set_line"),
    }
