"""The Slurm export."""

import re
from importlib.resources import files

from queuetune.base.errors import InputError
from queuetune.exporters.plan import ExportPlan, Translation
from queuetune.exporters.result import Step
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.targets import slurm_caps, slurm_priorities

CHECKED = (
    "The Slurm model was checked against a real Slurm 22.05 with fake GPUs on one node: it loads "
    "the files, routes as the simulator does, and a replay of jobs is compared with the "
    "simulation."
)
COEXISTENCE = (
    "A Slurm job has one QOS. A job that asks for one of your own keeps it, and so does a job "
    "without GPUs; any other gets one of these in place of its default QOS. Limits on accounts "
    "and partitions still hold, so keep team limits there. The figures assume that these QOS "
    "have all {gpus} GPUs to themselves in one partition, and that no other priority factor, "
    "such as fairshare or age, reorders their jobs. Their priorities run from 1 to {top}; a QOS "
    "of yours with a higher one goes first."
)
_MAPPINGS = {
    "priority": "a heavier queue's jobs always go first",
    "caps": "each queue is capped at its share, which is never lent, and jobs go by arrival",
    "priority-caps": "each queue is capped at its share, which is never lent, and a heavier "
    "queue's jobs go first",
}
_PRIORITY_WEIGHT = 1_000_000


def mapping_name(config: Config) -> str:
    return f"{config.slurm_mapping}, {'no ' if config.backfill == 'none' else ''}backfill"


def translate(plan: ExportPlan) -> Translation:
    config, caps = plan.config, slurm_caps(plan.config, plan.gpus)
    untranslated = [
        f"Slurm does not lend by weight. Instead ({mapping_name(config)}), "
        f"{_MAPPINGS[config.slurm_mapping or 'priority']}.",
        "Time limits are whole minutes, so each estimate is rounded up to one.",
    ]
    warnings = []
    if caps:
        untranslated += plan.rounding(caps, "Caps")
        warnings = [
            f"{name} is capped at {cap} of the GPUs, so a wider job that is routed there is "
            "refused when it is submitted."
            for name, cap, queue in zip(plan.names, caps, config.queues, strict=True)
            if cap < min(queue.max_gpus or plan.gpus, plan.gpus)
        ]
    return Translation(
        files={
            "create-qos.sh": _create_script(plan, caps),
            "remove-qos.sh": _remove_script(plan),
            "queuetune.conf": _conf_lines(plan),
            "job_submit.lua": _lua(plan),
        },
        checked=CHECKED,
        untranslated=untranslated,
        warnings=warnings,
        coexistence=COEXISTENCE.format(gpus=plan.gpus, top=max(slurm_priorities(config))),
        apply=_APPLY,
        undo=_UNDO,
    )


def _gres(plan: ExportPlan) -> str:
    gres = (plan.options.gpu_resource or "gpu").removeprefix("gres/")
    if not re.fullmatch(r"\w+", gres):
        raise InputError(
            f"{gres!r} is not the name of a Slurm GRES. Use one from GresTypes, such as gpu."
        )
    return gres


def _create_script(plan: ExportPlan, caps: list[int] | None) -> str:
    lines = [
        *_script_opening(plan),
        "# Safe to run again, also over an earlier export.",
        "define() {",
        '  qos="$1"; shift',
        '  [ -n "$(sacctmgr -nP show qos "$qos" format=name)" ] || sacctmgr -i add qos "$qos"',
        '  change modify qos "$qos" set Flags=DenyOnLimit "$@"',
        "}",
    ]
    priorities = slurm_priorities(plan.config)
    for index, name in enumerate(plan.names):
        cap = caps[index] if caps else -1
        lines.append(f"define {name} Priority={priorities[index]} GrpTRES=gres/{_gres(plan)}={cap}")
    return "\n".join([*lines, *_change_qos_lists(plan, "+")]) + "\n"


def _remove_script(plan: ExportPlan) -> str:
    lines = [
        *_script_opening(plan),
        "# Deleting a QOS that is still listed can wipe the other QOS from those lists.",
        *_change_qos_lists(plan, "-"),
        f"change delete qos {','.join(plan.names)}",
    ]
    return "\n".join(lines) + "\n"


def _change_qos_lists(plan: ExportPlan, sign: str) -> list[str]:
    change = f"set QOS{sign}={','.join(plan.names)}"
    return [
        "cluster=$(scontrol show config | sed -n 's/^ClusterName *= *//p')",
        f'change modify account where cluster="$cluster" {change}',
        "# A user with a QOS list of their own does not inherit their account's.",
        'sacctmgr -nP show assoc cluster="$cluster" format=user | sort -u | xargs -n 100 |',
        "  tr ' ' , | while read -r users; do",
        f'  change modify user where user="$users" cluster="$cluster" {change}',
        "done",
    ]


def _script_opening(plan: ExportPlan) -> list[str]:
    return [
        "#!/bin/sh",
        f"# {plan.heading}",
        "set -eu",
        "# sacctmgr fails when there is nothing to change.",
        "change() {",
        '  said=$(sacctmgr -i "$@" 2>&1) || case "$said" in',
        '    *"Nothing modified"* | *"Nothing deleted"*) ;;',
        '    *) echo "$said" >&2; exit 1 ;;',
        "  esac",
        "}",
    ]


def _conf_lines(plan: ExportPlan) -> str:
    lines = [
        f"# {plan.heading}",
        "# Each line replaces the one in slurm.conf. Where that holds a list, add to the list.",
        "JobSubmitPlugins=lua",
        f"AccountingStorageTRES=gres/{_gres(plan)}",
        "AccountingStorageEnforce=associations,limits,qos",
        "PriorityType=priority/multifactor",
        f"PriorityWeightQOS={_PRIORITY_WEIGHT}",
    ]
    if plan.config.backfill == "none":
        lines.append("SchedulerType=sched/builtin")
    else:
        lines += [
            "SchedulerType=sched/backfill",
            "# Only the first blocked job gets a reservation, as in the simulation.",
            "SchedulerParameters=bf_job_part_count_reserve=1",
        ]
    return "\n".join(lines) + "\n"


def _lua(plan: ExportPlan) -> str:
    rows = []
    for name, queue in zip(plan.names, plan.config.queues, strict=True):
        bounds = {"max_size": queue.max_size, "max_gpus": queue.max_gpus}
        fields = [f"{key} = {bound!r}".removesuffix(".0") for key, bound in bounds.items() if bound]
        rows.append("  {" + ", ".join([f'qos = "{name}"', *fields]) + "},")
    values = {"HEADING": plan.heading, "QUEUES": "\n".join(rows)}
    values |= {"PREFIX": plan.options.prefix, "GRES": _gres(plan)}
    template = files("queuetune.exporters.slurm").joinpath("job_submit.lua").read_text()
    return re.sub("@([A-Z]+)@", lambda match: values[match[1]], template)


_APPLY = [
    Step(text="Keep copies of slurm.conf and of your job_submit.lua, if you have one."),
    Step(
        text="If GPUs are not accounted yet, put queuetune.conf's AccountingStorageTRES line in "
        "slurm.conf and restart slurmctld. Then create the QOS, and let every user have them. "
        "Run it again after giving anyone a QOS list of their own.",
        command="sh create-qos.sh",
    ),
    Step(
        text="Put job_submit.lua beside slurm.conf. If you have one, append this one to yours, "
        "above any final `return`: your rules then run first."
    ),
    Step(
        text="Put the lines of queuetune.conf in slurm.conf on every node, and restart the "
        "controller.",
        command="systemctl restart slurmctld",
    ),
]
_UNDO = [
    Step(
        text="Put your slurm.conf and job_submit.lua back, and restart the controller.",
        command="systemctl restart slurmctld",
    ),
    Step(
        text="Wait for the jobs in these QOS to end. Then remove them.",
        command="sh remove-qos.sh",
    ),
]
