"""A site from Kueue's own objects, with a list of what it leaves out."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.exportable.teams import TREE_OF_COHORTS
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import ClusterQueue, KueueSetup
from queuetune.traces.files.content import Source
from queuetune.traces.formats.kubernetes.accelerators import quantity
from queuetune.traces.sites.kubernetes_objects import Objects, choice, name_of, reading, type_keys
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
    queues, local_queues, parents = [], _local_queues(objects), objects.parents("Cohort")
    for item in objects.of("ClusterQueue"):
        with reading(item):
            queues += _cluster_queue(objects, item, local_queues[name_of(item)], parents)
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
            "cohorts": _cohorts(objects, queues, parents),
            "priority_classes": objects.priority_classes("PriorityClass", "WorkloadPriorityClass"),
            "queues": queues,
        }
    )
    labels = [key for item in flavours for key in type_keys(item["spec"]["nodeLabels"])]
    size = _size(objects, setup, list(dict.fromkeys(labels)))
    installed = installed_classes(objects, "WorkloadPriorityClass")
    fields = {"scheduler": "kueue", "kueue": setup, "installed": installed, **size}
    return Site.parse(fields | {"not_modelled": objects.left_out.sentences()})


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
            names[each["spec"]["clusterQueue"].text()].append(f"{namespace}/{name_of(each)}")
    return names


def _cluster_queue(
    objects: Objects, item: Node, local_queues: list[str], parents: dict[str, str]
) -> list[ClusterQueue]:
    """Empty for a queue that has no GPUs."""
    name, spec = name_of(item), item["spec"]
    quotas = _quotas(objects, item)
    if not quotas:
        objects.leave_out("ClusterQueues with no GPU quota are left out: {}.", name)
        return []
    if spec["admissionChecks"] or spec["admissionChecksStrategy"]:
        objects.leave_out("The admission checks of {}: a job starts as soon as it has quota.", name)
    if spec["admissionScope"]["admissionMode"].text() == "UsageBasedAdmissionFairSharing":
        objects.leave_out(
            "Usage-based admission in {}: jobs go by priority and age, whatever their LocalQueue.",
            name,
        )
    if spec["stopPolicy"].text() not in ("", "None"):
        objects.leave_out("The stopPolicy of {}: jobs are admitted as if it were lifted.", name)
    preemption, fungibility = spec["preemption"], spec["flavorFungibility"]
    to_borrow = preemption["borrowWithinCohort"]
    threshold = to_borrow["maxPriorityThreshold"].number(low=-(2**31))
    fields = {
        "name": name,
        "local_queues": local_queues,
        "cohort": _root(objects, parents, (spec["cohortName"] or spec["cohort"]).text()),
        "quotas": quotas,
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
                entry = resources[counted]
                quota = {"flavour": flavour["name"].text(), "gpus": quantity(entry["nominalQuota"])}
                for ours, theirs in (("borrow", "borrowingLimit"), ("lend", "lendingLimit")):
                    if entry[theirs].value is not None:
                        quota[ours] = quantity(entry[theirs])
                quotas.append(quota)
    return quotas


def _cohorts(
    objects: Objects, queues: list[ClusterQueue], parents: dict[str, str]
) -> list[dict[str, Any]]:
    """The GPUs that cohorts have of their own, gathered at their roots."""
    own: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for item in objects.of("Cohort"):
        with reading(item):
            for quota in _quotas(objects, item):
                own[_root(objects, parents, name_of(item))][quota["flavour"]] += quota["gpus"]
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
