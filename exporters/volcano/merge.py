"""Makes the fewest changes to a volcano-scheduler.conf that give it the simulated rules."""

import re

from queuetune.base.errors import InputError
from queuetune.exporters.plan import takes_back
from queuetune.exporters.volcano.check import check_volcano
from queuetune.exporters.volcano.conf import Conf
from queuetune.exporters.volcano.editor import Editor
from queuetune.exporters.volcano.known_names import GANG_EVICTIONS, SHARE_PLUGINS
from queuetune.simulator.model.config import Config

# Where a site gives no file of its own.
STARTING_CONF = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - name: conformance
  - name: gang
- plugins:
  - name: predicates
  - name: nodeorder
  - name: binpack
"""
_UNMODELLED = {
    "preempt": "evicts pods inside a queue",
    "gangpreempt": "evicts jobs inside a queue",
    "gangreclaim": "chooses its victims by other rules than reclaim",
    "shuffle": "moves running pods",
    "sla": "reorders jobs and holds nodes for those that have waited long",
}
_EARLIER_HEADING = re.compile(r"\A# Written by queuetune .*\n")
_SHARE_FIELDS = {"proportion": "weight", "capacity": "deserved"}


def merge_conf(text: str, config: Config, heading: str) -> tuple[str, list[str]]:
    """The new text, and warnings. `heading` becomes its first line, in place of an earlier one."""
    _require_mergeable(text)
    editor = Editor(f"# {heading}\n{_EARLIER_HEADING.sub('', text)}")
    # The ceiling that proportion sets can keep every rigid job out of an empty cluster.
    shares = "proportion" if config.mode == "elastic" else "capacity"
    warnings = _list_plugins(editor, shares)
    _order_by_arrival(editor, shares)
    editor.set_actions(_actions(editor.conf.actions, takes_back(config)))
    if takes_back(config):
        _allow_take_back(editor, shares, elastic=config.mode == "elastic")
    if "reclaim" in editor.conf.actions:
        _choose_victims_together(editor, shares)
    listed = [*editor.conf.actions, *(plugin.name for plugin in editor.conf.plugins)]
    warnings += [
        f"Your {name} is kept. It {effect}, which the figures leave out."
        for name, effect in _UNMODELLED.items()
        if name in listed
    ]
    warnings += [
        f"Line {finding.line} of volcano-scheduler.conf is yours, and wrong: {finding.message}"
        for finding in check_volcano(editor.conf.text).findings
    ]
    return editor.conf.text, warnings


def _require_mergeable(text: str) -> None:
    for finding in check_volcano(text).findings:
        if finding.rule in ("syntax", "shape", "unknown-action", "fatal"):
            raise InputError(
                f"Cannot merge into the scheduler configuration. Line {finding.line}: "
                f"{finding.message}"
            )
    names = [plugin.name for plugin in Conf(text).plugins]
    if not names:
        raise InputError(
            "The scheduler configuration lists no plugin. Give the file that Volcano runs, "
            "or none, to get a whole one."
        )
    if len(set(names)) < len(names) or set(SHARE_PLUGINS) <= set(names):
        raise InputError(
            "The scheduler configuration lists a plugin twice, or both proportion and capacity. "
            "Remove one of the two; `queuetune check-volcano` shows where."
        )


def _list_plugins(editor: Editor, shares: str) -> list[str]:
    warnings = []
    (other,) = set(SHARE_PLUGINS) - {shares}
    if editor.conf.plugin(other):
        editor.rename(other, shares)
        warnings.append(
            f"{shares} replaces your {other} for the whole cluster. It reads each queue's "
            f"{_SHARE_FIELDS[shares]}, not its {_SHARE_FIELDS[other]}, so set that on your own "
            "queues first."
        )
    for name in ("gang", shares):
        editor.require(name)
    for name in ("drf", "proportion"):
        if (plugin := editor.conf.plugin(name)) and plugin.enabled("enableHierarchy"):
            editor.switch(name, "enableHierarchy", False)
            warnings.append(
                f"enableHierarchy is switched off on {name}: {shares} alone must order the "
                "queues. Your queue hierarchy no longer counts."
            )
    return warnings


def _order_by_arrival(editor: Editor, shares: str) -> None:
    for name in ("drf", "gang"):
        editor.switch(name, "enableJobOrder", False)
    # A job that these hold back has no pods, so it neither counts as demand nor reclaims.
    for name in ("overcommit", shares):
        editor.switch(name, "enableJobEnqueued", False)
    for switch in ("enableQueueOrder", "enabledAllocatable"):
        editor.switch(shares, switch, True)
    for switch in ("enableJobReady", "enableJobPipelined"):
        editor.switch("gang", switch, True)


def _allow_take_back(editor: Editor, shares: str, *, elastic: bool) -> None:
    editor.switch(shares, "enableReclaimable", True)
    # gang would protect every pod up to minAvailable, whatever the shares.
    editor.switch("gang", "enableReclaimable", False)
    if elastic:
        # gang lets a job reclaim up to its minimum only; priority, for all of its pods.
        editor.switch("gang", "enableJobStarving", False)
        editor.require("priority")
        editor.switch("priority", "enableJobStarving", True)


def _choose_victims_together(editor: Editor, shares: str) -> None:
    choosers = [plugin for plugin in editor.conf.plugins if plugin.picks_victims]
    others = [plugin for plugin in choosers if plugin.name != shares]
    if not others or len(others) == len(choosers):
        return
    last = [plugin for plugin in others if plugin.tier == others[0].tier][-1].name
    for plugin in others:
        if plugin.tier != others[0].tier:
            editor.move(plugin.name, after=last)
            last = plugin.name
    if choosers[-1].name != shares or choosers[-1].tier != others[0].tier:
        editor.move(shares, after=last)


def _actions(present: list[str], reclaim: bool) -> list[str]:
    rest = [action for action in present if action not in ("enqueue", "allocate")]
    if reclaim and not {"reclaim", "gangreclaim"} & set(rest):
        rest.insert(0, "gangreclaim" if set(rest) & set(GANG_EVICTIONS) else "reclaim")
    return ["enqueue", "allocate", *rest]
