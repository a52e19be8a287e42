"""What the Kueue and Volcano overlays share: priority classes, which the router hands out."""

from queuetune.base.words import a_few
from queuetune.exporters.plan import ExportPlan, with_diff
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.router.installation import routed_namespaces
from queuetune.simulator.model.sites.team_queues import KueueSetup, VolcanoSetup

COEXISTENCE = (
    "Your team queues, their quotas and flavours, and the scheduler's configuration stay as they "
    "are. Every job stays in its queue, and one with a priority class of its own keeps it. While "
    "the router is down, jobs get no class, and so wait behind those that have one."
)
_INSTALL = Step(text="Check the live settings, and create the classes.", command="sh install.sh")


def class_overlay(
    plan: ExportPlan, api: str, kind: str, own: Translation, queues: list[str]
) -> Translation:
    """Adds classes of that kind to the target's `own` part. `queues` has a line on each team's."""
    setup = plan.site.kueue if plan.target == "kueue" else plan.site.volcano
    assert setup
    values = dict(zip(plan.names, plan.points, strict=True))
    classes = [
        plan.kubernetes_object(api, kind, name, index, value=values[name])
        for index, name in enumerate(plan.names)
    ]
    made = own.replace(
        files={"priority-classes.yaml": plan.manifest(classes), **own.files},
        how=[
            f"The router gives each GPU job a priority class by {plan.demand('estimate')}. In "
            "each team's own queue, jobs of a higher class go first, however long others waited.",
            *plan.shares(f"priority {value:,}" for value in plan.points),
        ],
        warnings=[*_warnings(plan, setup), *own.warnings],
        coexistence=COEXISTENCE,
        apply=[_INSTALL],
    )
    before = [*queues, *(f"{kind} {each.name!a}: {each.value}" for each in setup.priority_classes)]
    added = [f"{kind} {name!a}: {value}" for name, value in values.items()]
    return with_diff(made, "site", before, [*before, *added, "webhook: the router"])


def _warnings(plan: ExportPlan, setup: KueueSetup | VolcanoSetup) -> list[str]:
    warnings = []
    if evicting := setup.evicting_by_priority:
        warnings.append(
            f"In {a_few(evicting)}, a higher priority evicts running jobs. Jobs in these classes "
            "will evict those in lower ones, and those with none. The figures count that for GPU "
            "jobs, and install.sh needs --force."
        )
    top = max(plan.points)
    if passed := [each.name for each in setup.priority_classes if 0 < each.value <= top]:
        warnings.append(
            f"The highest class has the value {top:,}, so its jobs no longer wait behind those in "
            f"your own {a_few(passed)}. To keep yours ahead, lower `points` in the configuration."
        )
    if routed_namespaces(plan):
        warnings.append(
            "Jobs of other namespaces get no class, and wait behind routed jobs that share their "
            "queue."
        )
    return warnings
