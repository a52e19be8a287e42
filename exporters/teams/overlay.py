"""A change on a site of team queues: patches to them, and classes that the router hands out."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.words import a_few
from queuetune.exporters.options import queue_names
from queuetune.exporters.plan import ExportPlan, with_diff
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.router.installation import routed_namespaces
from queuetune.exporters.teams import patches
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import queue_priorities
from queuetune.simulator.model.sites.setting_table import setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_classes import class_values
from queuetune.simulator.model.sites.team_rules import TeamSetup
from queuetune.simulator.wording import describe_jobs, describe_limits

_UNPATCHED = (
    "Your team queues, their quotas and flavours, and the scheduler's configuration stay as they "
    "are."
)
_PATCHED = (
    "Only these fields of your team queues change, and each gets an annotation that holds its old "
    "value. Other resources, flavours and queues, and the scheduler's configuration, stay as they "
    "are."
)
_ROUTED = (
    "Every job stays in its queue, and one with a priority class of its own keeps it. While the "
    "router is down, jobs get no class, and so have priority 0."
)
_GITOPS = (
    "If Argo CD, Flux, Helm or a script applies these queues, it will revert a patch. Then make "
    "the change in their source instead, and undo it there."
)
_EVICTS = (
    "Jobs that already run may be evicted under the new settings, and the undo does not bring "
    "their work back."
)
_LOWERED = (
    "A lower quota or limit stops no running job by itself, but a job that needs more than its "
    "queue can then get will wait for ever."
)
_CHECK = Step(
    text="Check that the live queues are as the site says, and try the patches in a dry run on "
    "the server. This changes nothing.",
    command="sh check.sh",
)


@dataclass(frozen=True)
class Classes:
    """What one scheduler's priority classes need."""

    api: str
    kind: str
    queues: list[str]
    """A line on each team's queue."""
    first_checks: tuple[str, ...]
    """The scheduler's scripts that make sure of its version."""
    warnings: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    """For the scheduler's own scripts."""
    outlast_jobs: bool = False
    """Whether a job needs its class until it ends."""


def team_overlay(plan: ExportPlan, classes: Classes, checked: str) -> Translation:
    changes = patches.field_changes(plan)
    routes, settings = plan.routes, bool(changes)
    coexistence = [_PATCHED if settings else _UNPATCHED, *[_ROUTED] * routes]
    made = Translation(
        files=_manifests(plan, classes) | _scripts(plan, classes, changes),
        how=[*describe_limits(plan.config, plan.site), *_how_routed(plan)],
        checked=checked,
        warnings=[*_patch_warnings(plan), *(_class_warnings(plan, classes) if routes else [])],
        coexistence=" ".join(coexistence),
        apply=[*[_CHECK] * settings, _install_step(plan)],
        undo=[_undo_step(plan, classes)],
    )
    before, after = classes.queues, classes.queues
    if settings:
        before, after = (patches.manifest_lines(plan, changes, changed=x) for x in (False, True))
    if routes:
        kind = classes.kind
        own = [f"{kind} {x.name!a}: {x.value}" for x in _setup(plan.site).priority_classes]
        added = _class_lines(plan, kind, plan.config, _values(plan))
        own = [*["---"] * settings, *own]
        router, had = ["webhook: the router"], []
        if old := plan.replaced:
            had = [*_class_lines(plan, kind, old, queue_priorities(old, plan.site)), *router]
        before, after = [*before, *own, *had], [*after, *own, *added, *router]
    return with_diff(made, "site", before, after)


def _class_lines(plan: ExportPlan, kind: str, config: Config, values: list[int]) -> list[str]:
    return [
        f"{kind} {name!a}: {values[index]}, for {describe_jobs(config, index)}"
        for index, name in enumerate(queue_names(config, plan.options.prefix))
    ]


def _setup(site: Site) -> TeamSetup:
    setup = site.kueue or site.volcano
    assert setup
    return setup


def _values(plan: ExportPlan) -> list[int]:
    values = class_values(plan.points, plan.site)
    if plan.routes and len(set(values)) == 1 < len(set(plan.points)):
        own = [x.name for x in _setup(plan.site).priority_classes if abs(x.value) == 1]
        raise InputError(
            "Your own priority classes leave no value for ours next to 0, so the queues would "
            f"order nothing. Move the values of {a_few(own)} further from 0, and read the site "
            "again."
        )
    return values


def _manifests(plan: ExportPlan, classes: Classes) -> dict[str, str]:
    objects = (_class(plan, classes, index) for index in range(len(plan.names)))
    return {"priority-classes.yaml": plan.manifest(objects)} if plan.routes else {}


def _class(plan: ExportPlan, classes: Classes, index: int) -> dict[str, Any]:
    """It says enough for `site read` to put the queues together again."""
    name, queue = plan.names[index], plan.config.queues[index]
    value = _values(plan)[index]
    made = plan.kubernetes_object(classes.api, classes.kind, name, index, value=value)
    bounds = queue.model_dump(exclude={"name", "weight"}, exclude_none=True)
    notes = {name: repr(bound) for name, bound in bounds.items()}
    notes["points"] = str(plan.points[index])
    notes |= {"point": plan.mark} if plan.mark else {}
    made["metadata"]["annotations"] |= {f"queuetune/{name}": x for name, x in notes.items()}
    made["metadata"]["labels"]["queuetune/export"] = _export_id(plan)
    return made


def _export_id(plan: ExportPlan) -> str:
    """The same queues have the same one, wherever they came from."""
    queues = json.dumps([plan.names, plan.points, _values(plan), plan.config.bounds()])
    return f"q{hashlib.sha256(queues.encode()).hexdigest()[:12]}"


def _scripts(
    plan: ExportPlan, classes: Classes, changes: list[patches.FieldChange]
) -> dict[str, str]:
    def patching(*names: str) -> list[str]:
        return [f"teams/scripts/{name}.sh" for name in names if changes]

    def routing(folder: str, *names: str) -> list[str]:
        return [f"{folder}/scripts/{name}.sh" for name in names if plan.routes]

    start = ["checks.sh", "kubectl.sh", *patching("patch_writer", "patching")]
    classes_suit = [
        *routing(plan.target, *classes.first_checks),
        *routing("teams", "check_values"),
        *routing(plan.target, "check_classes"),
    ]
    nodes = patching("read_nodes") * patches.needs_nodes(plan, changes)
    check = [*start, *nodes, *patching("check_patches"), *classes_suit]
    parts = {"check.sh": [*check, *patching("offer_trial")]} if changes else {}
    # Classes do nothing without the router, so they go in first and come out last.
    parts["install.sh"] = [
        *check,
        *patching("require_trial"),
        "teams/scripts/rollback.sh",
        *routing("teams", "install_classes"),
        *patching("install_patches"),
    ]
    parts["uninstall.sh"] = [
        *start,
        *patching("uninstall_patches"),
        *routing("router", "stop_routing"),
        *routing(plan.target, "release_classes"),
        *routing("teams", "uninstall_classes"),
    ]
    values = {
        "class_kind": f"{classes.kind.lower()}es.{classes.api.partition('/')[0]}",
        "classes": " ".join(plan.names),
        "export_id": _export_id(plan),
        "lowest": min(_values(plan)),
        "highest": max(_values(plan)),
        **patches.script_values(plan, changes),
        **classes.values,
    }
    return {name: plan.script(*each, **values) for name, each in parts.items()}


def _how_routed(plan: ExportPlan) -> list[str]:
    if not plan.routes:
        return []
    return [
        f"The router gives each GPU job a priority class by {plan.demand('estimate')}. In each "
        "team's own queue, jobs of a higher class go first, however long others waited.",
        *plan.shares(f"priority {value:,}" for value in _values(plan)),
        "Work that gets no class has priority 0, as it has today: jobs that already wait, jobs "
        "without GPUs, and kinds that the router does not know, such as Pods and Deployments. "
        "Your own classes above and below 0 stay above and below all of these.",
    ]


def _install_step(plan: ExportPlan) -> Step:
    text = "Check the live settings, and create the classes."
    if plan.edits:
        classes = "create the classes and " * plan.routes
        text = f"Check again, then {classes}patch the queues. If a part fails, all is put back."
    return Step(text=text, command="sh install.sh")


def _undo_step(plan: ExportPlan, classes: Classes) -> Step:
    sentences = []
    if plan.edits:
        sentences.append(
            "Put the old values back. It stops if one of these fields was edited meanwhile."
        )
    stop = "Then it stops routing" if plan.edits else "It stops routing"
    if plan.routes and classes.outlast_jobs:
        sentences.append(
            f"{stop}, and deletes the classes once no unfinished job has one. If some still do, "
            "run it again later."
        )
    elif plan.routes:
        sentences.append(
            f"{stop}, gives unfinished jobs priority 0 again, and deletes the classes."
        )
    if plan.replaced:
        sentences.append(
            "No queues are then left. To have today's back, follow their export's steps again."
        )
    return Step(text=" ".join(sentences), command="sh uninstall.sh")


def _patch_warnings(plan: ExportPlan) -> list[str]:
    if not plan.edits:
        return []
    site = plan.changed_site
    evicts = bool(site.volcano and site.volcano.reclaim) or any(
        queue.reclaim != "never" or queue.preempt != "never"
        for queue in (site.kueue.queues if site.kueue else ())
    )
    lowered = any(edit.lowers_gpus for edit in plan.edits)
    return [_GITOPS, *[_EVICTS] * evicts, *[_LOWERED] * lowered, *_lending_warnings(plan)]


def _lending_warnings(plan: ExportPlan) -> list[str]:
    """Without reclaiming, borrowing limits are what keeps a team's quota within its reach."""
    if not (setup := plan.changed_site.kueue):
        return []
    cohorts = {queue.name: queue.cohort for queue in setup.queues}
    borrowers: dict[tuple[str | None, str], set[str]] = {}
    for place, before, after in plan.edits:
        raised = before is not None and (after is None or after > before)
        if raised and setting_at(place).path == "kueue.queues.*.quotas.*.borrow":
            _, _, name, _, flavour, _ = place
            borrowers.setdefault((cohorts[name], flavour), set()).add(name)
    lenders = [
        queue.name
        for queue in setup.queues
        if queue.reclaim == "never"
        and any(
            quota.gpus
            and quota.lend != 0
            and borrowers.get((queue.cohort, quota.flavour), set()) - {queue.name}
            for quota in queue.quotas
        )
    ]
    if not lenders:
        return []
    return [
        f"More may be borrowed from {a_few(lenders)}, where reclaimWithinCohort is Never. A job "
        "within its own queue's quota then waits until borrowers finish, also after the undo. The "
        "figures count that for the history's jobs. A lendingLimit keeps some GPUs back."
    ]


def _class_warnings(plan: ExportPlan, classes: Classes) -> list[str]:
    setup, warnings = _setup(plan.changed_site), []
    if evicting := setup.evicting_by_priority:
        warnings.append(
            f"In {a_few(evicting)}, a higher priority evicts running jobs. Jobs in these classes "
            "will evict those in lower ones, and work with no class counts as 0 in that. The "
            "figures count it for the history's jobs, and install.sh needs --force."
        )
    if (kept := len(set(_values(plan)))) < len(set(plan.points)):
        warnings.append(
            f"Your own priority classes leave only {kept} values for ours, so the highest queues "
            "share one. The figures count that. To part them, move yours further from 0."
        )
    if plan.replaced:
        warnings.append(
            "The router must follow the new router.json as soon as install.sh has run. Classes of "
            "the replaced queues stay, for the jobs that have them, until the undo."
        )
    if routed_namespaces(plan):
        warnings.append(
            "Jobs of other namespaces get no class, and wait behind those of their queue whose "
            "class is above 0."
        )
    return [*warnings, *classes.warnings]
