"""The scripts that check a change on a live Slurm, put it in and take it out."""

import hashlib
import shlex
from dataclasses import replace

from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.slurm.job_submit import gres_of, licences, lua_script
from queuetune.exporters.slurm.wanted import Sought, columns, script_rows, weight_rows

INSTALL = Step(
    text="As root on the controller: check the live settings, copy the script beside slurm.conf "
    "as queuetune.lua, add one line to your job_submit.lua that runs it after your own rules, and "
    "add lua to JobSubmitPlugins if that lacks it.",
    command="sh install.sh",
)
UNINSTALL = Step(
    text="Put your job_submit.lua and JobSubmitPlugins back as they were, and take any points off "
    "the jobs in the queue.",
    command="sh uninstall.sh",
)


def installed(plan: ExportPlan) -> Translation:
    """install.sh, uninstall.sh, and the Lua script if jobs are routed."""
    values = _values(plan)
    files = {"job_submit.lua": lua_script(plan, str(values["id"]))} if plan.routes else {}
    files["install.sh"] = shell_script(plan, "live", "check", "write", "install", **values)
    files["uninstall.sh"] = shell_script(plan, "live", "write", "uninstall", **values)
    return Translation(files=files, apply=[INSTALL], undo=[UNINSTALL])


def check_script(plan: ExportPlan) -> str:
    """The first half of the real export's install.sh, which only reads."""
    real = replace(plan, options=plan.options.replace(trial=False))
    checks = shell_script(real, "live", "check", **_values(real))
    return f'{checks}echo "Nothing was changed, and nothing stands in the way of install.sh."\n'


def shell_script(plan: ExportPlan, *parts: str, **values: object) -> str:
    paths = [f"slurm/scripts/{part}.sh" for part in ("settings", *parts)]
    return plan.script("checks.sh", *paths, partitions=" ".join(plan.options.partitions), **values)


def _values(plan: ExportPlan) -> dict[str, object]:
    def awk(*parts: str) -> str:
        return shlex.quote(plan.script(*(f"slurm/scripts/{part}.awk" for part in parts)))

    options = plan.options
    settings = [] if options.trial else list(script_rows(plan))
    rows = [*(weight_rows(plan) if plan.overlay else []), *settings]
    wanted = "\n".join(map("|".join, rows))
    # The same change has the same name on the cluster, whatever its file was called.
    identity = wanted + (lua_script(replace(plan, source="", mark=""), "") if plan.routes else "")
    if any(isinstance(row, Sought) for row in settings):
        # These decide which limits the script finds.
        identity += repr((sorted({*options.partitions}), gres_of(plan)))
    return {
        "id": hashlib.sha256(identity.encode()).hexdigest()[:12],
        "wanted": shlex.quote(wanted),
        "routes": int(plan.routes),
        "replaces": int(bool(plan.replaced)),
        "trial": int(options.trial),
        "sets_points": int(plan.overlay and plan.routes),
        "licences": int(bool(licences(plan)) and not options.trial),
        "accounting": int(
            any(row[1] not in ("conf", "partition") or row[0] == "find" for row in settings)
        ),
        "fitted": int(bool(plan.site.fitted)),
        "gres": gres_of(plan),
        "scope": ",".join(options.partitions),
        "qos_columns": ",".join([*columns("qos"), "Flags"]),
        "assoc_columns": ",".join([*columns("assoc"), "MaxJobs"]),
        "read_live": awk("live"),
        "compare": awk("compare"),
        "planner": awk("weights", "edits", "find_cap"),
        "set_line": awk("set_line"),
    }
