"""What a site takes from volcano-scheduler.conf."""

from typing import Any

from queuetune.simulator.model.sites.team_queues import VolcanoQueue
from queuetune.traces.sites.kubernetes_objects import Objects, known
from queuetune.traces.tables.json_records import Node

_ACTIONS = {"enqueue", "allocate", "backfill", "reclaim", "preempt"}
# Those that are modelled, or that only choose among nodes.
_PLUGINS = {
    *("priority", "gang", "conformance", "overcommit", "drf", "proportion", "capacity"),
    *("predicates", "nodeorder", "binpack"),
}
_NODE_SCORERS = ("nodeorder", "binpack")
# By plugin: the switches that are modelled, or that change nothing for whole jobs.
_SWITCHES = {
    "priority": "enableJobOrder enableTaskOrder enablePreemptable",
    "gang": "enablePreemptable enableReclaimable",
    "drf": "enablePreemptable enableReclaimable",
    "overcommit": "enableJobEnqueued",
    "proportion": "enableReclaimable",
    "capacity": "enableReclaimable",
}


def scheduler_settings(objects: Objects, queues: list[VolcanoQueue]) -> dict[str, Any]:
    found = [*objects.embedded("volcano-scheduler.conf"), *objects.of("tiers")]
    if not found:
        deserves = any(x.deserved or any(y.deserved for y in x.types.values()) for x in queues)
        plugin = "capacity" if deserves else "proportion"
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
    objects.leave_out_unknown("volcano-scheduler.conf", found[-1], known("actions tiers metrics"))
    for name in sorted(plugins.keys() & _PLUGINS - {*_NODE_SCORERS}):
        _note_plugin(objects, name, plugins[name])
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
        return name in tier and not is_off(tier[name][switch])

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


def _note_plugin(objects: Objects, name: str, plugin: Node) -> None:
    """Every switch but that of the hierarchy is on by default."""
    usual = (
        key
        for key in plugin.names()
        if key.startswith("enable") and is_off(plugin[key]) == (key == "enableHierarchy")
    )
    arguments = known("overcommit-factor")
    settings = known(" ".join(["name", _SWITCHES.get(name, ""), *usual]), arguments=arguments)
    objects.leave_out_unknown("Volcano's plugins", plugin, settings, f"{name}.")


def is_off(switch: Node) -> bool:
    """Volcano reads YAML 1.1."""
    return switch.text().lower() in ("false", "no", "off", "n", "0")
