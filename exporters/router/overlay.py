"""What the Kueue and Volcano overlays share: priority classes, which the router hands out."""

from queuetune.exporters.plan import ExportPlan, Translation, listed
from queuetune.exporters.result import Step
from queuetune.exporters.router.installation import (
    routed_namespaces,
    router_apply,
    router_files,
    router_undo,
)
from queuetune.exporters.router.router_file import KubernetesTarget
from queuetune.simulator.model.sites.team_queues import KueueSetup, VolcanoSetup

COEXISTENCE = (
    "Your team queues, their quotas and flavors, and the scheduler's configuration stay as they "
    "are. Every job stays in its queue, and one with a priority class of its own keeps it. While "
    "the router is down, jobs get no class, and so wait behind those that have one."
)
_INSTALL = Step(text="Check the live settings, and create the classes.", command="sh install.sh")


def class_overlay(
    plan: ExportPlan,
    setup: KueueSetup | VolcanoSetup,
    kind: dict[str, str],
    *,
    scripts: dict[str, str],
    remove: Step,
    queues: list[str],
    checked: str,
    warnings: list[str],
) -> Translation:
    """`kind` is that of the classes, and `queues` has a line on each of the site's own."""
    target: KubernetesTarget = "kueue" if isinstance(setup, KueueSetup) else "volcano"
    values = dict(zip(plan.names, plan.points, strict=True))
    classes = [
        {**kind, "metadata": plan.metadata(name, index), "value": values[name]}
        for index, name in enumerate(plan.names)
    ]
    own = [f"{kind['kind']} {each.name!a}: {each.value}" for each in setup.priority_classes]
    added = [f"{kind['kind']} {name!a}: {value}" for name, value in values.items()]
    return Translation(
        files={
            "priority-classes.yaml": plan.manifest(classes),
            **scripts,
            **router_files(plan, target),
        },
        how=[
            "The router gives each GPU job a priority class by its GPUs times its estimate. In "
            "each team's own queue, jobs of a higher class go first, however long others waited.",
            *plan.shares(f"priority {value:,}" for value in plan.points),
        ],
        checked=checked,
        warnings=[*_warnings(plan, setup), *warnings],
        coexistence=COEXISTENCE,
        apply=[_INSTALL, *router_apply(plan)],
        undo=[router_undo(), remove],
        settings=([*queues, *own], [*queues, *own, *added, "webhook: the router"]),
    )


def _warnings(plan: ExportPlan, setup: KueueSetup | VolcanoSetup) -> list[str]:
    warnings = []
    if evicting := setup.evicting_by_priority:
        warnings.append(
            f"In {listed(evicting)}, a higher priority evicts running jobs. Jobs in these classes "
            "will evict those in lower ones, and those with none. The figures count that for GPU "
            "jobs, and install.sh needs --force."
        )
    top = max(plan.points)
    if passed := [each.name for each in setup.priority_classes if 0 < each.value <= top]:
        warnings.append(
            f"The highest class has the value {top:,}, so its jobs no longer wait behind those in "
            f"your own {listed(passed)}. To keep yours ahead, lower `points` in the configuration."
        )
    if routed_namespaces(plan):
        warnings.append(
            "Jobs of other namespaces get no class, and wait behind routed jobs that share their "
            "queue."
        )
    return warnings
