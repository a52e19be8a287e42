"""A site from Volcano's own objects, with a list of what it leaves out."""

import math
from collections.abc import Iterable
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.exportable.teams import TREE_OF_QUEUES
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import VolcanoQueue, VolcanoSetup
from queuetune.traces.files.content import Source
from queuetune.traces.sites.kubernetes_objects import Objects, name_of, reading
from queuetune.traces.sites.our_classes import installed_classes
from queuetune.traces.tables.json_records import Node

VOLCANO_DUMP = (
    "(kubectl get queues.scheduling.volcano.sh,priorityclasses,nodes -o json; "
    "kubectl -n volcano-system get configmap volcano-scheduler-configmap -o json) > volcano.json"
)
_KINDS = ("Queue", "PriorityClass", "Node", "ConfigMap", "tiers")
_ROOT = "root"
_ACTIONS = {"enqueue", "allocate", "backfill", "reclaim", "preempt"}
# Those that are modelled, or that only choose among nodes.
_PLUGINS = {
    *("priority", "gang", "conformance", "overcommit", "drf", "proportion", "capacity"),
    *("predicates", "nodeorder", "binpack"),
}


def read_volcano(sources: Iterable[Source]) -> Site:
    """The objects may be JSON or YAML, in one file or in several."""
    objects = Objects(sources, _KINDS)
    objects.parents("Queue")  # Refuses a circle, whose queues would all pass for parents.
    items = sorted(objects.of("Queue"), key=lambda x: x["metadata"]["creationTimestamp"].text())
    parents = {item["spec"]["parent"].text() for item in items} | {_ROOT}
    queues = []
    for item in items:
        with reading(item):
            if name_of(item) not in parents:
                queues.append(_queue(objects, item))
            elif name_of(item) != _ROOT:
                objects.leave_out(
                    f"{TREE_OF_QUEUES}: those under {{}} share as equals with all others, and its "
                    "own limits do not apply.",
                    name_of(item),
                )
    if not queues:
        raise InputError(f"The files hold no Queue. This dumps Volcano's objects: {VOLCANO_DUMP}")
    setup = VolcanoSetup.parse(
        {
            **_scheduler(objects, queues),
            "priority_classes": objects.priority_classes("PriorityClass"),
            "queues": queues,
        }
    )
    objects.leave_out("Shares of CPU and memory: only GPUs hold a job back.")
    if setup.reclaim or setup.preempt:
        objects.leave_out("Volcano evicts single pods; the model evicts whole jobs, newest first.")
    fields = {"scheduler": "volcano", "volcano": setup, **_size(objects, setup)}
    fields["installed"] = installed_classes(objects, "PriorityClass")
    return Site.parse(fields | {"not_modelled": objects.left_out.sentences()})


def _queue(objects: Objects, item: Node) -> VolcanoQueue:
    name, spec = name_of(item), item["spec"]
    if item["status"]["state"].text() not in ("", "Open"):
        objects.leave_out("{} is not open, but takes jobs in the model.", name)
    if spec["affinity"]:
        objects.leave_out("The node groups of {}: its jobs may use any node.", name)
    return VolcanoQueue.parse(
        {
            "name": name,
            "weight": spec["weight"].number(1) or 1,
            "deserved": objects.gpus_in(spec["deserved"]) or 0,
            "capability": objects.gpus_in(spec["capability"]),
            "guarantee": objects.gpus_in(spec["guarantee"]["resource"]) or 0,
            "priority": spec["priority"].number(0),
            "reclaimable": not _is_off(spec["reclaimable"]),
        }
    )


def _scheduler(objects: Objects, queues: list[VolcanoQueue]) -> dict[str, Any]:
    found = [*objects.embedded("volcano-scheduler.conf"), *objects.of("tiers")]
    if not found:
        plugin = "capacity" if any(queue.deserved for queue in queues) else "proportion"
        objects.leave_out(
            "volcano-scheduler.conf is not among the files, so the stock one is assumed, with "
            f"the plugin {plugin} and no evictions."
        )
        return {"plugin": plugin}
    actions = [name.strip() for name in found[-1]["actions"].text().split(",") if name.strip()]
    tiers = [
        {plugin["name"].text(): plugin for plugin in tier["plugins"].each()}
        for tier in found[-1]["tiers"].each()
    ]
    plugins = {name: plugin for tier in tiers for name, plugin in tier.items()}
    for name in sorted(set(actions) - _ACTIONS):
        objects.leave_out("The action {} does nothing in the model.", name)
    for name in sorted(plugins.keys() - _PLUGINS):
        objects.leave_out("The plugin {} does nothing in the model.", name)
    if "gang" not in plugins:
        objects.leave_out("Without the plugin gang pods start one by one; in the model, together.")
    sharing = [name for name in plugins if name in ("proportion", "capacity")]
    plugin = sharing[0] if sharing else "capacity"
    if len(sharing) != 1:
        objects.leave_out(
            "The configuration has not exactly one of proportion and capacity; the model follows "
            f"{plugin}."
        )

    def on(name: str, switch: str, tier: dict[str, Node] = plugins) -> bool:
        return name in tier and not _is_off(tier[name][switch])

    def evicts(action: str, chooser: str, switch: str) -> bool:
        """The plugins of a tier must agree on a victim, and gang gives up no whole job."""
        agreed = any(on(chooser, switch, t) and not on("gang", switch, t) for t in tiers)
        if action in actions and not agreed:
            objects.leave_out(
                f"The action {action}: {chooser} cannot choose a whole job under these tiers, so "
                "the model evicts none. Single pods may still be evicted."
            )
        return action in actions and agreed

    factor = 1.2
    if "overcommit" in plugins:
        given = plugins["overcommit"]["arguments"]["overcommit-factor"].number(factor)
        factor = given if given >= 1 else factor
    return {
        "plugin": plugin,
        "reclaim": evicts("reclaim", plugin, "enableReclaimable"),
        "preempt": evicts("preempt", "priority", "enablePreemptable"),
        "enqueue": "enqueue" in actions,
        "overcommit": factor if on("overcommit", "enableJobEnqueued") else "unlimited",
        "priority_order": on("priority", "enableJobOrder"),
    }


def _is_off(switch: Node) -> bool:
    """Volcano reads YAML 1.1."""
    return switch.text().lower() in ("false", "no", "off", "n", "0")


def _size(objects: Objects, setup: VolcanoSetup) -> dict[str, Any]:
    if nodes := objects.node_groups():
        return {"nodes": nodes}
    roots = [item["spec"]["capability"] for item in objects.of("Queue") if name_of(item) == _ROOT]
    guesses = {
        "the root queue's capability": sum(objects.gpus_in(each) or 0 for each in roots),
        "what the queues deserve": sum(queue.deserved for queue in setup.queues),
        "the sum of the capabilities": sum(queue.capability or 0 for queue in setup.queues),
    }
    for source, gpus in guesses.items():
        if gpus:
            objects.leave_out(
                f"No GPU node is among the files, so the size is taken from {source}. Check `gpus`."
            )
            return {"gpus": math.ceil(gpus)}
    raise InputError(
        "The files hold no node with GPUs, and the queues do not say how many there are. "
        f"This dumps the nodes too: {VOLCANO_DUMP}"
    )
