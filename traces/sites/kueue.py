"""A site from Kueue's own objects, with a list of what it leaves out."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.exportable.teams import TREE_OF_COHORTS
from queuetune.simulator.model.names import MAX_CPUS, MAX_MEMORY
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import ClusterQueue, Cohort, KueueSetup
from queuetune.traces.files.content import Source
from queuetune.traces.formats.kubernetes.accelerators import quantity
from queuetune.traces.formats.kubernetes.pod_sizes import amount_in
from queuetune.traces.sites.kubernetes_objects import Objects, choice, known, name_of, reading
from queuetune.traces.sites.kueue_controller import controller_settings
from queuetune.traces.sites.kueue_flavours import FlavourNodes
from queuetune.traces.sites.our_classes import installed_classes
from queuetune.traces.tables.json_records import Node

KUEUE_DUMP = (
    "(kubectl get clusterqueues,localqueues,cohorts,resourceflavors,workloadpriorityclasses,"
    "priorityclasses,nodes -A -o json; "
    "kubectl -n kueue-system get configmap kueue-manager-config -o json) > kueue.json"
)
_KINDS = (
    *("ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor", "WorkloadPriorityClass"),
    *("PriorityClass", "Node", "Configuration", "ConfigMap"),
)
CHOICES: dict[str, dict[str, Any]] = {
    "strict": {"BestEffortFIFO": False, "StrictFIFO": True},
    "reclaim": {"Never": "never", "LowerPriority": "lower-priority", "Any": "any"},
    "preempt": {
        "Never": "never",
        "LowerPriority": "lower-priority",
        "LowerOrNewerEqualPriority": "lower-or-newer",
    },
}
"""What Kueue's words mean, for each of a queue's choices that an export can write back."""
_AVOID_BORROWING = {"MayStopSearch": False, "Borrow": False, "TryNextFlavor": True}
_AVOID_PREEMPTING = {"TryNextFlavor": True, "MayStopSearch": False, "Preempt": False}
_PREFER = {"BorrowingOverPreemption": "borrowing", "PreemptionOverBorrowing": "preempting"}
# By the list that a quota goes in: the name of its amount, and the most that this can be.
_LISTS = {
    "quotas": ("gpus", math.inf),
    "cpu_quotas": ("cpus", MAX_CPUS),
    "memory_quotas": ("memory", MAX_MEMORY),
}
_BESIDE = {"cpu": "cpu_quotas", "memory": "memory_quotas"}
_GROUPS = known(
    "coveredResources",
    flavors=known("name", resources=known("name nominalQuota borrowingLimit lendingLimit")),
)
_QUEUE_SETTINGS = known(
    "cohort cohortName queueingStrategy namespaceSelector stopPolicy admissionChecks "
    "admissionChecksStrategy",
    resourceGroups=_GROUPS,
    fairSharing=known("weight"),
    admissionScope=known("admissionMode"),
    flavorFungibility=known("whenCanBorrow whenCanPreempt preference"),
    preemption=known(
        "reclaimWithinCohort withinClusterQueue",
        borrowWithinCohort=known("policy maxPriorityThreshold"),
    ),
)
_COHORT_SETTINGS = known("parent parentName fairSharing", resourceGroups=_GROUPS)
_LOCAL_SETTINGS = known("clusterQueue stopPolicy fairSharing")

_Quotas = dict[str, list[dict[str, Any]]]
"""By the keys of `_LISTS`."""


def read_kueue(sources: Iterable[Source], gpu_resources: Sequence[str] = ()) -> Site:
    """The objects may be JSON or YAML, of v1beta1 or v1beta2, in one file or in several."""
    objects = Objects(sources, _KINDS, gpu_resources)
    if not list(objects.of("ClusterQueue")):
        raise InputError(
            f"The files hold no ClusterQueue. This dumps Kueue's objects: {KUEUE_DUMP}"
        )
    local_queues, parents = _local_queues(objects), objects.parents("Cohort")
    reader, queues, cpu_queues = _QuotaReader(objects), [], []
    for item in objects.of("ClusterQueue"):
        with reading(item):
            name, spec = name_of(item), item["spec"]
            cohort = _root(objects, parents, (spec["cohortName"] or spec["cohort"]).text())
            if quotas := reader.of_queue(item, cohort):
                fields = {"name": name, "local_queues": local_queues[name], "cohort": cohort}
                queues.append(ClusterQueue.parse(fields | quotas | _rules(objects, item)))
            else:
                objects.leave_out("ClusterQueues with no GPU quota are left out: {}.", name)
                cpu_queues.append(name)
    if not queues:
        raise InputError(
            "No ClusterQueue has a quota of GPUs, so there is nothing to simulate. If yours go by "
            "another name, give it with --gpu-resource."
        )
    for item in objects.of("Cohort"):
        with reading(item):
            objects.leave_out_unknown("Cohorts", item["spec"], _COHORT_SETTINGS)
            reader.add_cohort(item, _root(objects, parents, name_of(item)))
    cohorts = reader.cohorts({queue.cohort for queue in queues})
    flavours = FlavourNodes(objects, [*queues, *cohorts], reader.gpu_resources)
    setup = KueueSetup.parse(
        {
            **controller_settings(objects),
            **flavours.setup(),
            "cohorts": cohorts,
            "priority_classes": objects.priority_classes("PriorityClass", "WorkloadPriorityClass"),
            "queues": queues,
            "cpu_queues": cpu_queues,
        }
    )
    size = _size(objects, setup, flavours.nodes())
    installed = installed_classes(objects, "WorkloadPriorityClass")
    site = {"scheduler": "kueue", "kueue": setup, "installed": installed, **size}
    return Site.parse(site | {"not_modelled": objects.left_out.sentences()})


def _root(objects: Objects, parents: dict[str, str], cohort: str) -> str | None:
    """Notes the cohorts on the way there, which the site does not keep."""
    while cohort in parents:
        objects.leave_out(
            f"{TREE_OF_COHORTS}: the queues under {{}} share as equals with all under its root, "
            "and the limits and weights of cohorts do not apply.",
            cohort,
        )
        cohort = parents[cohort]
    return cohort or None


def _local_queues(objects: Objects) -> defaultdict[str, list[str]]:
    """By their ClusterQueue."""
    names = defaultdict(list)
    for each in objects.of("LocalQueue"):
        with reading(each):
            namespace = each["metadata"]["namespace"].text() or "default"
            objects.leave_out_unknown("LocalQueues", each["spec"], _LOCAL_SETTINGS)
            _note_stop(objects, each)
            names[each["spec"]["clusterQueue"].text()].append(f"{namespace}/{name_of(each)}")
    return names


def _note_stop(objects: Objects, queue: Node) -> None:
    if queue["spec"]["stopPolicy"].text() not in ("", "None"):
        sentence = "The stopPolicy of {}: jobs are admitted as if it were lifted."
        objects.leave_out(sentence, name_of(queue))


def _rules(objects: Objects, item: Node) -> dict[str, Any]:
    name, spec = name_of(item), item["spec"]
    objects.leave_out_unknown("ClusterQueues", spec, _QUEUE_SETTINGS)
    if spec["admissionChecks"] or spec["admissionChecksStrategy"]:
        objects.leave_out("The admission checks of {}: a job starts as soon as it has quota.", name)
    if spec["admissionScope"]["admissionMode"].text() == "UsageBasedAdmissionFairSharing":
        objects.leave_out(
            "Usage-based admission in {}: jobs go by priority and age, whatever their LocalQueue.",
            name,
        )
    _note_stop(objects, item)
    preemption, fungibility = spec["preemption"], spec["flavorFungibility"]
    to_borrow = preemption["borrowWithinCohort"]
    threshold = to_borrow["maxPriorityThreshold"].number(low=-(2**31))
    return {
        "strict": choice(spec["queueingStrategy"], CHOICES["strict"]),
        "weight": quantity(spec["fairSharing"]["weight"], 1),
        "reclaim": choice(preemption["reclaimWithinCohort"], CHOICES["reclaim"]),
        "preempt": choice(preemption["withinClusterQueue"], CHOICES["preempt"]),
        "reclaim_to_borrow": choice(to_borrow["policy"], {"Never": False, "LowerPriority": True}),
        "reclaim_to_borrow_up_to": None if math.isnan(threshold) else threshold,
        "avoid_borrowing": choice(fungibility["whenCanBorrow"], _AVOID_BORROWING),
        "avoid_preempting": choice(fungibility["whenCanPreempt"], _AVOID_PREEMPTING),
        "prefer": choice(fungibility["preference"], _PREFER),
    }


class _QuotaReader:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.gpu_resources: defaultdict[str, set[str]] = defaultdict(set)
        """By each flavour that has quotas: those of its resources that are GPUs."""
        self._common: defaultdict[str | None, Counter[tuple[str, str]]] = defaultdict(Counter)
        """By root cohort, list and flavour: what belongs to none of the site's queues."""

    def of_queue(self, item: Node, cohort: str | None) -> _Quotas:
        """Empty for a queue that has no GPUs."""
        groups = list(map(self._group, item["spec"]["resourceGroups"].each()))
        found: _Quotas = defaultdict(list)
        has_gpus = any(group["quotas"] for group in groups)
        for group in groups:
            if has_gpus and (group["quotas"] or max(map(len, group.values())) < 2):
                for name, quotas in group.items():
                    found[name] += quotas
                continue
            if has_gpus:
                self._objects.leave_out(
                    "The quotas of CPUs and memory in {} hold no job back, since they have "
                    "several flavours apart from those of the GPUs.",
                    name_of(item),
                )
            if cohort and any(group.values()):
                self._objects.leave_out(
                    "The CPUs and memory of {} are lent to its cohort as if it used none.",
                    name_of(item),
                )
                self._add_common(cohort, group)
        return found

    def add_cohort(self, item: Node, root: str | None) -> None:
        for group in item["spec"]["resourceGroups"].each():
            self._add_common(root, self._group(group), whole=True)

    def cohorts(self, in_use: set[str | None]) -> list[Cohort]:
        cohorts = []
        for name, common in self._common.items():
            own: _Quotas = defaultdict(list)
            for (kind, flavour), amount in common.items():
                field, most = _LISTS[kind]
                own[kind].append({"flavour": flavour, field: min(amount, most)})
            cohorts += [Cohort.parse({"name": name, **own})] if own and name in in_use else []
        return cohorts

    def _add_common(self, cohort: str | None, group: _Quotas, whole: bool = False) -> None:
        for kind, quotas in group.items():
            for quota in quotas:
                lent = quota["lend" if "lend" in quota and not whole else _LISTS[kind][0]]
                self._common[cohort][kind, quota["flavour"]] += lent

    def _group(self, group: Node) -> _Quotas:
        objects, found = self._objects, {kind: list[dict[str, Any]]() for kind in _LISTS}
        for flavour in group["flavors"].each():
            name = flavour["name"].text()
            entries = {each["name"].text(): each for each in flavour["resources"].each()}
            self.gpu_resources[name].update(filter(objects.is_gpu, entries))
            kinds = _BESIDE | {objects.gpu_resource(entries): "quotas"}
            for resource, entry in entries.items():
                if kind := kinds.get(resource):
                    found[kind].append({"flavour": name, **_amounts(entry, resource, kind)})
                else:
                    objects.leave_out("The quotas of {} hold no job back.", resource)
        return found


def _amounts(entry: Node, resource: str, kind: str) -> dict[str, float]:
    field, most = _LISTS[kind]
    amounts = {field: min(amount_in(entry["nominalQuota"], resource), most)}
    for ours, theirs in (("borrow", "borrowingLimit"), ("lend", "lendingLimit")):
        if entry[theirs].value is not None:
            amounts[ours] = min(amount_in(entry[theirs], resource), most)
    return amounts


def _size(objects: Objects, setup: KueueSetup, nodes: list[dict[str, Any]]) -> dict[str, Any]:
    if nodes:
        gpus = sum(group.get("count", 1) * group["gpus"] for group in nodes)
        if setup.promised_gpus > gpus:
            objects.leave_out(
                f"The quotas promise {setup.promised_gpus:g} GPUs, and the nodes have {gpus}. "
                "Kueue admits a job whose pods find no node; the model keeps it queued."
            )
        return {"nodes": nodes}
    if not setup.promised_gpus:
        raise InputError("Every GPU quota is 0, so no job could start. Check the dump.")
    objects.leave_out("No GPU node is among the files, so the quotas count as one pool of GPUs.")
    return {"gpus": math.ceil(setup.promised_gpus)}
