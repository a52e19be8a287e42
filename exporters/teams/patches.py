"""A change's settings, as patches to the teams' own ClusterQueues, Cohorts and Volcano Queues.

A site does not say where a flavour stands in its object, nor how its GPUs are named. So the
scripts get a table of fields, and write each patch from the live object.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.yaml_documents import dump_documents, styled
from queuetune.exporters.plan import Edit, ExportPlan
from queuetune.simulator.exportable.teams import resource_at, why_refused
from queuetune.simulator.model.sites.setting_table import setting_at
from queuetune.simulator.model.sites.site_change import value_at
from queuetune.traces.sites.kueue import CHOICES

_GROUPS = {"kueue": "kueue.x-k8s.io", "volcano": "scheduling.volcano.sh"}
_KINDS = {
    ("kueue", "queues"): "ClusterQueue",
    ("kueue", "cohorts"): "Cohort",
    ("volcano", "queues"): "Queue",
}
_ANY_GPU = "GPU"


@dataclass(frozen=True)
class FieldChange:
    """Its values are as the scheduler spells them, and None is a field that is not set."""

    kind: str
    name: str
    flavour: str | None
    steps: tuple[str, ...]
    """From the flavour's quota of GPUs, or else from the spec."""
    default: str | None
    before: str | None
    after: str | None
    resource: str | None = None
    """That of the GPUs, where the site names it."""

    @property
    def owner(self) -> tuple[str, str]:
        return self.kind, self.name


def field_changes(plan: ExportPlan) -> list[FieldChange]:
    """By object. Those that give up GPUs come first, so that none is promised twice meanwhile."""
    if reason := why_refused(plan.site, plan.changed_site):
        raise InputError(f"The change cannot be exported, because {reason}. Change that too.")
    gained: Counter[tuple[str, ...]] = Counter()
    for edit in plan.edits:
        setting = setting_at(edit.place)
        if (setting.group, setting.unit) == ("quotas", "gpus"):
            gained[edit.place[:3]] += edit.after - edit.before
    edits = sorted(plan.edits, key=lambda edit: (gained[edit.place[:3]], edit.place))
    return [_field_change(plan, edit) for edit in edits]


def script_values(plan: ExportPlan, changes: list[FieldChange]) -> dict[str, str]:
    """What patching.sh is filled with. Every name in it was checked to be a Kubernetes name."""
    gpu = plan.kubernetes_gpu if plan.options.gpu_resource else ""
    rows = []
    for each in changes:
        values = (value or "unset" for value in (each.default, each.before, each.after))
        where = f"={each.resource}" if each.resource else each.flavour or "-"
        row = " ".join(["/".join(each.owner), where, ".".join(each.steps), *values])
        # Each change has a note of its own, so that later changes can be undone one by one.
        digest = hashlib.sha256(f"{row} {gpu}".encode()).hexdigest()[:8]
        rows.append(f"{row} queuetune/undo-{each.steps[0]}-{digest}")
    return {"changes": "\n".join(rows), "gpu": gpu, "group": _GROUPS[plan.target]}


def needs_nodes(plan: ExportPlan, changes: list[FieldChange]) -> bool:
    """Whether a queue may not name its GPU resource anywhere yet."""
    unnamed = (_ANY_GPU in x.steps and not x.resource and x.before == x.default for x in changes)
    return not plan.options.gpu_resource and any(unnamed)


def manifest_lines(plan: ExportPlan, changes: list[FieldChange], *, changed: bool) -> list[str]:
    """The fields that change, where a manifest has them."""
    documents = []
    for (kind, name), own in groupby(changes, key=lambda each: each.owner):
        spec: dict[str, Any] = {}
        for each in own:
            part = _quota_in(spec, each.flavour, plan.kubernetes_gpu) if each.flavour else spec
            gpu = each.resource or plan.kubernetes_gpu
            *steps, last = (gpu if x == _ANY_GPU else x for x in each.steps)
            if (value := each.after if changed else each.before) is not None:
                for step in steps:
                    part = part.setdefault(step, {})
                part[last] = int(value) if value.isdigit() else value
        documents.append(styled({"kind": kind, "metadata": {"name": name}, "spec": spec}))
    return dump_documents(documents).replace("spec: {}", "spec:").splitlines()


def _quota_in(spec: dict[str, Any], flavour: str, gpu: str) -> dict[str, Any]:
    flavours = spec.setdefault("resourceGroups", [{"flavors": []}])[0]["flavors"]
    if not flavours or flavours[-1]["name"] != flavour:
        flavours.append({"name": flavour, "resources": [{"name": gpu}]})
    quota: dict[str, Any] = flavours[-1]["resources"][0]
    return quota


def _field_change(plan: ExportPlan, edit: Edit) -> FieldChange:
    place, setting = edit.place, setting_at(edit.place)
    flavour = place[4] if place[3] == "quotas" else None
    by_resource = [_ANY_GPU] if setting.unit == "gpus" and not flavour else []
    resource = None
    if by_resource and (place[3] == "types" or not plan.options.gpu_resource):
        resource = resource_at(plan.site, place)
    field = type(value_at(plan.site, place[:-1])).model_fields[place[-1]]

    def spelt(value: Any) -> str | None:
        if setting.unit == "choice":
            return next(word for word, meant in CHOICES[place[-1]].items() if meant == value)
        return None if value is None else format(Decimal(repr(value + 0)).normalize(), "f")

    return FieldChange(
        kind=_KINDS[place[0], place[1]],
        name=place[2],
        flavour=flavour,
        steps=(*setting.kubernetes.split("."), *by_resource),
        default=None if field.is_required() else spelt(field.default),
        before=spelt(edit.before),
        after=spelt(edit.after),
        resource=resource,
    )
