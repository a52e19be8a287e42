"""Checks how the actions and plugins of a volcano-scheduler.conf work together."""

from collections.abc import Iterator

from queuetune.exporters.result import Finding
from queuetune.exporters.volcano.arguments import PLUGINS, flag_value
from queuetune.exporters.volcano.conf import Conf, line_of
from queuetune.exporters.volcano.known_names import (
    GANG_EVICTIONS,
    HIERARCHY_PLUGINS,
    POD_EVICTIONS,
    SHARE_PLUGINS,
)


def check_conflicts(conf: Conf) -> Iterator[Finding]:
    if conf.actions:
        yield from _check_action_order(conf.actions, line_of(conf.root, "actions"))
    yield from _check_shares(conf)
    yield from _check_switches(conf)
    yield from _check_device_modes(conf)
    if "reclaim" in conf.actions:
        yield from _check_victim_order(conf)


def _check_action_order(actions: list[str], line: int) -> Iterator[Finding]:
    if "allocate" not in actions:
        message = "Without allocate, no pod that asks for resources is placed. Add it."
        yield Finding(line=line, rule="action-order", message=message)
        return
    before = actions[: actions.index("allocate")]
    if "enqueue" in actions and "enqueue" not in before:
        message = "enqueue comes after allocate, so every job waits a cycle more. Put it first."
        yield Finding(line=line, rule="action-order", message=message)
    for action in before:
        if action in (*POD_EVICTIONS, *GANG_EVICTIONS):
            message = (
                f"{action} comes before allocate, so pods are evicted for jobs that would have "
                "fitted on idle nodes. Put it after allocate."
            )
            yield Finding(line=line, rule="action-order", message=message)
    if set(actions) & set(POD_EVICTIONS) and set(actions) & set(GANG_EVICTIONS):
        message = (
            "gangpreempt and gangreclaim must not be mixed with preempt or reclaim, which break "
            "the gangs that they keep whole. Keep one kind."
        )
        yield Finding(line=line, rule="conflict", message=message)


def _check_shares(conf: Conf) -> Iterator[Finding]:
    proportion, capacity, drf = map(conf.plugin, ("proportion", "capacity", "drf"))
    line = line_of(conf.root, "tiers")
    if proportion and capacity:
        message = (
            "proportion conflicts with capacity: each works out its own queue shares, and "
            "Volcano loads both without a word. Keep capacity for rigid jobs, else proportion."
        )
        yield Finding(line=max(proportion.line, capacity.line), rule="conflict", message=message)
    hierarchical = drf is not None and drf.enabled("enableHierarchy")
    if proportion and drf and hierarchical:
        effect = "refuses the whole file" if proportion.tier == drf.tier else "does not notice"
        message = (
            f"proportion conflicts with drf's enableHierarchy, and Volcano {effect}. "
            "Remove proportion, or switch the hierarchy off."
        )
        yield Finding(line=max(proportion.line, drf.line), rule="conflict", message=message)
    if not (proportion or capacity or hierarchical):
        message = "Neither proportion nor capacity is listed, so queues have no shares."
        yield Finding(line=line, rule="no-shares", message=message, level="notice")
    if not conf.plugin("gang"):
        message = "gang is not listed, so a job may start with only some of its pods."
        yield Finding(line=line, rule="no-gangs", message=message, level="notice")


def _check_switches(conf: Conf) -> Iterator[Finding]:
    for plugin in conf.plugins:
        name = plugin.name
        if conf.plugin(name) is not plugin:
            message = f"{name[:80]} is listed twice, so it is asked twice. Keep one entry."
            yield Finding(line=plugin.line, rule="repeated", message=message, level="notice")
        ignores_hierarchy = name in PLUGINS and name not in HIERARCHY_PLUGINS
        if ignores_hierarchy and plugin.enabled("enableHierarchy"):
            message = f"{name} ignores enableHierarchy; {', '.join(HIERARCHY_PLUGINS)} read it."
            line = line_of(plugin.entry, "enableHierarchy")
            yield Finding(line=line, rule="unused-switch", message=message, level="notice")
        if name == "conformance" and not plugin.enabled("enableReclaimable"):
            message = (
                "enableReclaimable: false on conformance does not turn reclaim off; it lets "
                "critical and kube-system pods be evicted. Remove it. To stop reclaim, remove "
                "the action, or set reclaimable: false on the queues."
            )
            line = line_of(plugin.entry, "enableReclaimable")
            yield Finding(line=line, rule="harmful-switch", message=message)


def _check_device_modes(conf: Conf) -> Iterator[Finding]:
    modes = [f"deviceshare.{mode}Enable" for mode in ("GPUSharing", "GPUNumber", "VGPU")]
    # Volcano keeps these in global variables, so two entries of the plugin add up.
    lines = {
        mode: line_of(plugin.arguments, mode)
        for plugin in conf.plugins
        for mode in modes
        if plugin.name == "deviceshare" and flag_value(plugin.arguments.get(mode))
    }
    if len(lines) > 1:
        message = (
            f"{' and '.join(lines)} exclude each other, and Volcano's scheduler exits. Keep one."
        )
        yield Finding(line=max(lines.values()), rule="fatal", message=message)


def _check_victim_order(conf: Conf) -> Iterator[Finding]:
    """The first tier that names a victim decides alone, so those who choose must share one."""
    choosers = [plugin for plugin in conf.plugins if plugin.picks_victims]
    shares = next((plugin for plugin in choosers if plugin.name in SHARE_PLUGINS), None)
    if shares is None:
        return
    for plugin in choosers:
        if plugin.tier == shares.tier:
            continue
        effect = (
            "a queue that is under its share can lose pods"
            if plugin.tier < shares.tier
            else "the pods that it protects can be evicted"
        )
        message = (
            f"{plugin.name} is in another tier than {shares.name}, and for reclaim the first tier "
            f"that names a victim decides alone, so {effect}. Put both in one tier."
        )
        yield Finding(line=plugin.line, rule="tier-order", message=message)
    together = [plugin for plugin in choosers if plugin.tier == shares.tier]
    if len(together) > 2 and together[-1].name == "conformance":
        message = (
            "conformance is the last of its tier to choose victims. Where those before it "
            "disagree, its list replaces theirs, and almost any pod can be evicted. Put it first."
        )
        yield Finding(line=together[-1].line, rule="tier-order", message=message)
