"""A site from Volcano's own objects, with a list of what it leaves out."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.exportable.teams import TREE_OF_QUEUES
from queuetune.simulator.model.names import MAX_CPUS, MAX_MEMORY
from queuetune.simulator.model.sites.entitlements import typed
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import VolcanoQueue, VolcanoSetup
from queuetune.simulator.model.sites.team_shares import share_of
from queuetune.traces.files.content import Source
from queuetune.traces.formats.kubernetes.accelerators import quantity
from queuetune.traces.formats.kubernetes.pod_sizes import RESOURCE_NAMES, amount_in, total_size
from queuetune.traces.sites.kubernetes_nodes import (
    KEPT_OFF,
    Machine,
    machines_in,
    node_groups,
    open_cpu_nodes,
)
from queuetune.traces.sites.kubernetes_objects import Objects, known, name_of, reading, type_keys
from queuetune.traces.sites.our_classes import installed_classes
from queuetune.traces.sites.volcano_scheduler import is_off, scheduler_settings
from queuetune.traces.tables.json_records import Node

VOLCANO_DUMP = (
    "(kubectl get queues.scheduling.volcano.sh,priorityclasses,nodes -o json; "
    "kubectl -n volcano-system get configmap volcano-scheduler-configmap -o json) > volcano.json"
)
_KINDS = ("Queue", "PriorityClass", "Node", "ConfigMap", "tiers")
_ROOT = "root"
_QUEUE_SETTINGS = known(
    "weight capability deserved priority reclaimable parent affinity type dequeueStrategy",
    guarantee=known("resource"),
)
_MOST = {"cpus": MAX_CPUS, "memory": MAX_MEMORY}
_OTHER_GPUS = "gpu"
"""The type of the nodes whose model is not known, beside those whose model is a resource."""


def read_volcano(sources: Iterable[Source], gpu_resources: Sequence[str] = ()) -> Site:
    """The objects may be JSON or YAML, in one file or in several."""
    objects = Objects(sources, _KINDS, gpu_resources)
    objects.parents("Queue")  # Refuses a circle, whose queues would all pass for parents.
    items = sorted(objects.of("Queue"), key=lambda x: x["metadata"]["creationTimestamp"].text())
    parents = {item["spec"]["parent"].text() for item in items} | {_ROOT}
    machines, queues = machines_in(objects), []
    resources = _gpu_resources(objects, items, machines)
    # With one kind of GPU, whatever its name, a queue's amounts need no type.
    models = {x: y for x, y in resources.items() if x} if len(resources) > 1 else {}
    for item in items:
        with reading(item):
            if name_of(item) not in parents:
                queues.append(_queue(objects, item, by_model=bool(models)))
            elif name_of(item) != _ROOT:
                objects.leave_out(
                    f"{TREE_OF_QUEUES}: those under {{}} share as equals with all others, and its "
                    "own limits do not apply.",
                    name_of(item),
                )
    if not queues:
        raise InputError(f"The files hold no Queue. This dumps Volcano's objects: {VOLCANO_DUMP}")
    other = resources.get("")
    sharing, cpu_nodes = _sharing(objects, machines)
    setup = VolcanoSetup.parse(
        {
            **sharing,
            "models": [{"type": model, "resource": name} for model, name in models.items()],
            "gpu_resource": other if models or other in gpu_resources else None,
            **scheduler_settings(objects, queues),
            "priority_classes": objects.priority_classes("PriorityClass"),
            "queues": queues,
        }
    )
    if any(x["preemptionPolicy"].is_word("Never") for x in objects.of("PriorityClass")):
        objects.leave_out("preemptionPolicy: Never. A job of any class may evict others.")
    if setup.reclaim or setup.preempt:
        objects.leave_out("Volcano evicts single pods; the model evicts whole jobs, newest first.")
    typed_nodes = [(x, _node_type(x, by_model=bool(models))) for x in machines if x.gpus]
    typed_nodes += [(each, None) for each in cpu_nodes]
    fields = {"scheduler": "volcano", "volcano": setup, **_size(objects, setup, typed_nodes)}
    fields["installed"] = installed_classes(objects, "PriorityClass")
    return Site.parse(fields | {"not_modelled": objects.left_out.sentences()})


def _maps(spec: Node) -> dict[str, Node]:
    return {
        "deserved": spec["deserved"],
        "capability": spec["capability"],
        "guarantee": spec["guarantee"]["resource"],
    }


def _gpu_resources(objects: Objects, items: list[Node], machines: list[Machine]) -> dict[str, str]:
    """By model, as `gpu_kinds` has them."""
    found: dict[str, str] = {}
    for item in (each for each in items if name_of(each) != _ROOT or not machines):
        with reading(item):
            for amounts in _maps(item["spec"]).values():
                found |= objects.gpu_kinds(amounts)
    return found | {each.model: each.resource for each in machines if each.gpus}


def _node_type(machine: Machine, by_model: bool) -> str | None:
    labelled = (machine.labels[key].lower() for key in type_keys(machine.labels))
    if by_model:
        return machine.model or next(labelled, _OTHER_GPUS)
    return machine.model or next(labelled, None)


def _sharing(objects: Objects, machines: list[Machine]) -> tuple[dict[str, Any], list[Machine]]:
    """Where jobs without GPUs run, and the nodes that the site lists for them."""
    gpu_nodes = [each for each in machines if each.gpus and any(each.size)]
    if not gpu_nodes:
        return {}, []
    if tainted := any(each.taints for each in gpu_nodes):
        objects.leave_out(KEPT_OFF)
    listed = [] if tainted else open_cpu_nodes(machines)
    names = {each.name for each in listed}
    cpus, memory = total_size(x.size for x in machines if not x.gpus and x.name not in names)
    return {"shared_nodes": not tainted, "other_cpus": cpus, "other_memory": memory}, listed


def _shares(objects: Objects, spec: Node, by_model: bool) -> dict[str, Any]:
    shares: dict[str, Any] = {"types": {}}
    for field, amounts in _maps(spec).items():
        kinds = objects.gpu_kinds(amounts)
        for model, name in kinds.items():
            share = shares["types"].setdefault(model, {}) if model and by_model else shares
            share[field] = quantity(amounts[name])
        for ours, name in RESOURCE_NAMES.items():
            # Volcano takes a capability of no CPUs or no memory for no limit.
            if amount := amount_in(amounts[name], name):
                shares.setdefault(ours, {})[field] = min(amount, _MOST[ours])
        for name in sorted({*amounts.names()} - {*kinds.values(), *RESOURCE_NAMES.values()}):
            objects.leave_out("The queues' amounts of {} hold no job back.", name)
    return shares


def _queue(objects: Objects, item: Node, by_model: bool) -> VolcanoQueue:
    name, spec = name_of(item), item["spec"]
    objects.leave_out_unknown("Queues", spec, _QUEUE_SETTINGS)
    if not spec["dequeueStrategy"].is_word("", "traverse"):
        objects.leave_out("The dequeueStrategy of {}: a blocked job holds up no other.", name)
    if item["status"]["state"].text() not in ("", "Open"):
        objects.leave_out("{} is not open, but takes jobs in the model.", name)
    if spec["affinity"]:
        objects.leave_out("The node groups of {}: its jobs may use any node.", name)
    return VolcanoQueue.parse(
        {
            "name": name,
            "weight": spec["weight"].number(1) or 1,
            **_shares(objects, spec, by_model),
            "priority": spec["priority"].number(0),
            "reclaimable": not is_off(spec["reclaimable"]),
        }
    )


def _size(
    objects: Objects, setup: VolcanoSetup, nodes: list[tuple[Machine, str | None]]
) -> dict[str, Any]:
    if nodes:
        return {"nodes": node_groups(nodes)}
    sizes = {kind: _guessed_size(objects, setup, kind) for kind in ("", *setup.type_resources)}
    if not any(sizes.values()):
        raise InputError(
            "The files hold no node with GPUs, and the queues do not say how many there are. "
            "If yours go by another name, give it with --gpu-resource. "
            f"This dumps the nodes too: {VOLCANO_DUMP}"
        )
    if not setup.type_resources:
        return {"gpus": sizes[""]}
    return {"nodes": [{"gpus": n, "type": kind or _OTHER_GPUS} for kind, n in sizes.items() if n]}


def _guessed_size(objects: Objects, setup: VolcanoSetup, kind: str) -> int:
    roots = [item["spec"]["capability"] for item in objects.of("Queue") if name_of(item) == _ROOT]
    shares = [share_of(queue, typed(kind) if kind else "gpus") for queue in setup.queues]
    guesses = {
        "the root queue's capability": sum(
            quantity(root[name])
            for root in roots
            for model, name in objects.gpu_kinds(root).items()
            if model == kind or not setup.type_resources
        ),
        "what the queues deserve": sum(share.deserved for share in shares),
        "the sum of the capabilities": sum(share.capability or 0 for share in shares),
    }
    for source, gpus in guesses.items():
        if gpus:
            objects.leave_out(
                f"No GPU node is among the files, so the size is taken from {source}. Check `gpus`."
            )
            return math.ceil(gpus)
    return 0
