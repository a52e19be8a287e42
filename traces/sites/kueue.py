"""A site from Kueue's own objects, with a list of what it leaves out."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import ClusterQueue, KueueSetup
from queuetune.traces.files.content import Source
from queuetune.traces.formats.kubernetes.accelerators import quantity
from queuetune.traces.sites.kubernetes_objects import (
    Objects,
    choice,
    name_of,
    parent_of,
    reading,
    type_keys,
)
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
_RECLAIM = {"Never": "never", "LowerPriority": "lower-priority", "Any": "any"}
_PREEMPT = {
    "Never": "never",
    "LowerPriority": "lower-priority",
    "LowerOrNewerEqualPriority": "lower-or-newer",
}
_SHARE_RULES = {
    "LessThanOrEqualToFinalShare": "final-share",
    "LessThanInitialShare": "initial-share",
}
# The gates that change the order of admission, each as the model has it.
_GATES = {
    "FairSharingPreemptWithinNominal": True,
    "FairSharingPrioritizeNonBorrowing": True,
    "FlavorFungibility": True,
    "FlavorFungibilityPreserveScanProgress": True,
    "PrioritySortingWithinCohort": True,
    "SchedulingEquivalenceHashing": True,
    "ConcurrentAdmission": False,
    "PrioritizePreemptorWorkloads": False,
    "PriorityBoost": False,
    "RecomputeAssignmentUponPreemptionTargetsOverlap": False,
    "SchedulerTimestampPreemptionBuffer": False,
}


def read_kueue(sources: Iterable[Source]) -> Site:
    """The objects may be JSON or YAML, of v1beta1 or v1beta2, in one file or in several."""
    objects = Objects(sources, _KINDS)
    if not list(objects.of("ClusterQueue")):
        raise InputError(
            f"The files hold no ClusterQueue. This dumps Kueue's objects: {KUEUE_DUMP}"
        )
    queues, local_queues, cohorts = [], _local_queues(objects), _CohortTree(objects)
    for item in objects.of("ClusterQueue"):
        with reading(item):
            queues += _cluster_queue(objects, item, local_queues[name_of(item)], cohorts)
    if not queues:
        raise InputError("No ClusterQueue has a quota of GPUs, so there is nothing to simulate.")
    used = {quota.flavour for queue in queues for quota in queue.quotas}
    flavours = [item for item in objects.of("ResourceFlavor") if name_of(item) in used]
    for name in sorted(used - set(map(name_of, flavours))):
        objects.leave_out(
            "The ResourceFlavor {} is not among the files, so its name is taken as its GPU type.",
            name,
        )
    setup = KueueSetup.parse(
        {
            **_controller(objects),
            "flavours": [_flavour(objects, item) for item in flavours],
            "cohorts": _cohorts(objects, queues, cohorts),
            "priority_classes": objects.priority_classes("PriorityClass", "WorkloadPriorityClass"),
            "queues": queues,
        }
    )
    labels = [key for item in flavours for key in type_keys(item["spec"]["nodeLabels"])]
    size = _size(objects, setup, list(dict.fromkeys(labels)))
    fields = {"scheduler": "kueue", "kueue": setup, "not_modelled": objects.left_out.sentences()}
    return Site.parse(fields | size)


class _CohortTree:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._roots = objects.roots("Cohort")
        self._unnoted = {name_of(each): parent_of(each) for each in objects.of("Cohort")}

    def root(self, cohort: str) -> str | None:
        """Notes the cohorts on the way there, which the site does not keep."""
        name = cohort
        while parent := self._unnoted.pop(name, ""):
            self._objects.leave_out(
                "The tree of cohorts: the queues under {} share as equals with all under its root, "
                "and the limits and weights of cohorts do not apply.",
                name,
            )
            name = parent
        return self._roots.get(cohort, cohort) or None


def _local_queues(objects: Objects) -> defaultdict[str, list[str]]:
    """By their ClusterQueue."""
    names = defaultdict(list)
    for each in objects.of("LocalQueue"):
        with reading(each):
            namespace = each["metadata"]["namespace"].text() or "default"
            names[each["spec"]["clusterQueue"].text()].append(f"{namespace}/{name_of(each)}")
    return names


def _cluster_queue(
    objects: Objects, item: Node, local_queues: list[str], cohorts: _CohortTree
) -> list[ClusterQueue]:
    """Empty for a queue that has no GPUs."""
    name, spec = name_of(item), item["spec"]
    quotas = _quotas(objects, item)
    if not quotas:
        objects.leave_out("ClusterQueues with no GPU quota are left out: {}.", name)
        return []
    for present, sentence in (
        (
            spec["admissionChecks"] or spec["admissionChecksStrategy"],
            "The admission checks of {}: a job starts as soon as it has quota.",
        ),
        (
            spec["admissionScope"]["admissionMode"].text() == "UsageBasedAdmissionFairSharing",
            "Usage-based admission in {}: jobs go by priority and age, whatever their LocalQueue.",
        ),
        (
            spec["stopPolicy"].text() not in ("", "None"),
            "The stopPolicy of {}: jobs are admitted as if it were lifted.",
        ),
    ):
        if present:
            objects.leave_out(sentence, name)
    preemption, fungibility = spec["preemption"], spec["flavorFungibility"]
    to_borrow = preemption["borrowWithinCohort"]
    threshold = to_borrow["maxPriorityThreshold"].number(low=-(2**31))
    weight = spec["fairSharing"]["weight"]
    fields = {
        "name": name,
        "local_queues": local_queues,
        "cohort": cohorts.root((spec["cohortName"] or spec["cohort"]).text()),
        "quotas": quotas,
        "strict": choice(spec["queueingStrategy"], {"BestEffortFIFO": False, "StrictFIFO": True}),
        "weight": 1 if weight.value is None else quantity(weight),
        "reclaim": choice(preemption["reclaimWithinCohort"], _RECLAIM),
        "preempt": choice(preemption["withinClusterQueue"], _PREEMPT),
        "reclaim_to_borrow": choice(to_borrow["policy"], {"Never": False, "LowerPriority": True}),
        "reclaim_to_borrow_up_to": None if math.isnan(threshold) else threshold,
        "avoid_borrowing": choice(
            fungibility["whenCanBorrow"],
            {"MayStopSearch": False, "Borrow": False, "TryNextFlavor": True},
        ),
        "avoid_preempting": choice(
            fungibility["whenCanPreempt"],
            {"TryNextFlavor": True, "MayStopSearch": False, "Preempt": False},
        ),
        "prefer": choice(
            fungibility["preference"],
            {"BorrowingOverPreemption": "borrowing", "PreemptionOverBorrowing": "preempting"},
        ),
    }
    return [ClusterQueue.parse(fields)]


def _quotas(objects: Objects, owner: Node) -> list[dict[str, Any]]:
    quotas = []
    for group in owner["spec"]["resourceGroups"].each():
        for flavour in group["flavors"].each():
            resources = {each["name"].text(): each for each in flavour["resources"].each()}
            counted = objects.gpu_resource(resources)
            for other in sorted(resources.keys() - {counted}):
                objects.leave_out("The quotas of {}: only GPUs hold a job back.", other)
            if counted:
                limits = {"borrow": "borrowingLimit", "lend": "lendingLimit"}
                entry = resources[counted]
                quotas.append(
                    {"flavour": flavour["name"].text(), "gpus": quantity(entry["nominalQuota"])}
                    | {
                        ours: quantity(entry[theirs])
                        for ours, theirs in limits.items()
                        if entry[theirs].value is not None
                    }
                )
    return quotas


def _cohorts(
    objects: Objects, queues: list[ClusterQueue], cohorts: _CohortTree
) -> list[dict[str, Any]]:
    """The GPUs that cohorts have of their own, gathered at their roots."""
    own: dict[str | None, dict[str, float]] = {}
    for item in objects.of("Cohort"):
        with reading(item):
            for quota in _quotas(objects, item):
                gpus = own.setdefault(cohorts.root(name_of(item)), {})
                gpus[quota["flavour"]] = gpus.get(quota["flavour"], 0) + quota["gpus"]
    in_use = {queue.cohort for queue in queues}
    return [
        {"name": name, "quotas": [{"flavour": f, "gpus": amount} for f, amount in gpus.items()]}
        for name, gpus in own.items()
        if name in in_use
    ]


def _flavour(objects: Objects, item: Node) -> dict[str, Any]:
    name, spec = name_of(item), item["spec"]
    labels = spec["nodeLabels"]
    keys = type_keys(labels)
    if len(labels.names()) > len(keys) or spec["nodeTaints"]:
        objects.leave_out(
            "The other node labels and the taints of flavour {}: only a job's GPU type keeps it "
            "out of a flavour.",
            name,
        )
    if spec["topologyName"]:
        objects.leave_out("The topology of flavour {}: any nodes may run a job together.", name)
    return {"name": name, "gpu_type": labels[keys[0]].text().lower() if keys else None}


def _controller(objects: Objects) -> dict[str, Any]:
    found = [*objects.embedded("controller_manager_config.yaml"), *objects.of("Configuration")]
    if not found:
        objects.leave_out(
            "Kueue's Configuration is not among the files, so fair sharing is taken to be off."
        )
        return {}
    configuration = found[-1]
    gates = configuration["featureGates"]
    for gate, modelled in _GATES.items():
        if gates[gate].value not in (None, modelled):
            objects.leave_out("The feature gate {}: the model follows its default.", gate)
    if configuration["waitForPodsReady"]["blockAdmission"].value is True:
        objects.leave_out("waitForPodsReady.blockAdmission: pods are ready at once.")
    if configuration["resources"]["transformations"]:
        objects.leave_out("resources.transformations: a job is charged the GPUs that it asks for.")
    sharing = configuration["fairSharing"]
    # v1beta1 has a switch. In v1beta2 the section itself is the switch.
    if configuration["apiVersion"].text().endswith("v1beta1"):
        enabled = sharing["enable"].value is True
    else:
        enabled = sharing.value is not None and sharing["enable"].value is not False
    rules = [choice(each, _SHARE_RULES) for each in sharing["preemptionStrategies"].each()]
    return {"fair_sharing": enabled} | ({"share_rules": rules} if rules and enabled else {})


def _size(objects: Objects, setup: KueueSetup, type_labels: list[str]) -> dict[str, Any]:
    if nodes := objects.node_groups(type_labels):
        gpus = sum(group["count"] * group["gpus"] for group in nodes)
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
