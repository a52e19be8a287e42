"""Names each setting that the site does not hold, unless it is known to be harmless."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from queuetune.base.words import a_few
from queuetune.simulator.exportable.slurm import NO_LIMITS
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm import known_settings as known
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.nodes import Nodes
from queuetune.traces.sites.slurm.rows import Row

Topic = Literal["limits", "scheduling", "others", "requests"]
_OPENINGS: dict[Topic, str] = {
    "limits": "The model has none of these limits and flags",
    "scheduling": "The model schedules without these SchedulerParameters",
    "others": "The model goes without these settings, which may bear on waits",
    "requests": "The model takes every job of a history, although these could turn one away",
}
_MOST_OF_A_TOPIC = 25
# Each with what the model does instead.
_SETTINGS_THAT_MATTER = {
    "PriorityWeightAssoc": "associations add no priority",
    "PriorityUsageResetPeriod": "past use only decays",
    "PrioritySiteFactorPlugin": "the plugin adds no priority",
    "JobSubmitPlugins": "jobs are taken as the history records them",
    "TopologyPlugin": "any nodes may run a job together",
}
_NO_PLUGIN = re.compile(r"\w+/(none|default|flat)")


class Unmodelled:
    """Gathers settings under a few topics, so that many small ones bury no large one."""

    def __init__(self, dumps: Dumps, left_out: LeftOut) -> None:
        self._dumps, self._note, self._enforced = dumps, left_out.note, dumps.enforces_limits
        self._owners = {topic: defaultdict[str, dict[str, None]](dict) for topic in _OPENINGS}

    def add(self, topic: Topic, setting: str, owner: str = "") -> None:
        self._owners[topic][setting[:80]].update({owner: None} if owner else {})

    def qos(self, name: str, row: Row) -> None:
        for flag in filter(None, map(str.strip, row["Flags"].split(","))):
            if not known.QOS_FLAGS.fullmatch(flag):
                self.add("limits", flag, name)
        self._add_limits(name, row, known.QOS)

    def association(self, name: str, row: Row) -> None:
        self._add_limits(name, row, known.ASSOCIATION)

    def finish(self, nodes: Nodes, partitions: Mapping[str, Row]) -> None:
        """Notes what was added, with the cluster's settings and those of partitions and nodes."""
        self._add_cluster()
        self._add_options()
        for name, row in partitions.items():
            for key, value in _set_in(row, known.PARTITION) if name in nodes.partitions else ():
                if not known.PARTITION_VALUES.fullmatch(f"{key}={value}"):
                    self._add_setting(key, value, name)
        for name, node in nodes.kept.items():
            for kind in node.has.other_gres if node.has.gpus else ():
                self.add("others", f"the GRES {kind}", name)
            if cores := node.row["RestrictedCoresPerGPU"]:
                self.add("others", f"RestrictedCoresPerGPU={cores.partition('(')[0]}", name)
        for row in self._dumps.rows["written node"]:
            for key, value in _set_in(row, known.NODE):
                if key.lower() != "restrictedcorespergpu":
                    self._add_setting(key, value, row["NodeName"])
        for topic, settings in self._owners.items():
            parts = [f"{name} on {a_few(x)}" if x else name for name, x in settings.items()]
            if (more := len(parts) - _MOST_OF_A_TOPIC) > 0:
                parts[_MOST_OF_A_TOPIC:] = [f"and {more:,} more"]
            if parts:
                self._note(f"{_OPENINGS[topic]}: {'; '.join(parts)}.")

    def _add_limits(self, owner: str, row: Row, harmless: re.Pattern[str]) -> None:
        for key, value in row.cells.items() if self._enforced else ():
            # A limit of 0 is a limit.
            if key and value and not harmless.fullmatch(key) and value != known.DEFAULTS.get(key):
                topic: Topic = "requests" if known.ONLY_REFUSING.fullmatch(key) else "limits"
                self.add(topic, row.spelling.get(key, key), owner)

    def _add_setting(self, key: str, value: str, owner: str = "") -> None:
        if known.ONLY_REFUSING.fullmatch(key):
            self.add("requests", key, owner)
        elif re.search("pass|key|token|secret", key, re.IGNORECASE):
            # A site's file is passed around.
            self.add("others", key, owner)
        else:
            self.add("others", f"{key}={value}", owner)

    def _add_cluster(self) -> None:
        if not self._enforced:
            self._note(f"{NO_LIMITS}: no cap holds until it has that.")
        matter = {name.lower(): name for name in _SETTINGS_THAT_MATTER}
        for row in self._dumps.settings.values():
            for key, value in _set_in(row, known.CLUSTER):
                if name := matter.get(key.lower()):
                    instead = _SETTINGS_THAT_MATTER[name]
                    self._note(f"{name}={value[:100]}: in the model, {instead}.")
                else:
                    self._add_setting(key, value)

    def _add_options(self) -> None:
        for name, harmless in known.OPTIONS.items():
            for option, value in self._dumps.options(name).cells.items():
                most = known.PROMPT_ENOUGH.get(option)
                short = most and re.fullmatch(r"-?\d{1,9}", value) and int(value) <= most
                usual = known.SAME_AS_UNSET.get(option) == value
                if harmless.fullmatch(option) or short or usual:
                    continue
                written = f"{option}={value}" if value else option
                if name == "SchedulerParameters":
                    self.add("scheduling", written)
                else:
                    self.add("others", f"{name}={written}")
        if self._dumps.settings and self._dumps.text("SchedulerType") != "sched/builtin":
            tasks = self._dumps.options("SchedulerParameters")["bf_max_job_array_resv"] or "20"
            self._note(
                f"Backfill plans ahead for only {tasks[:20]} waiting tasks of an array "
                "(bf_max_job_array_resv), and the model for all."
            )


def _set_in(row: Row, harmless: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """The settings that are neither harmless nor at Slurm's default."""
    for key, value in row.cells.items():
        text = value.lower().strip()
        unset = bool(not text or known.UNSET.fullmatch(text) or _NO_PLUGIN.fullmatch(text))
        # Without a limit on it, a job runs on past its time limit for ever.
        if key == "overtimelimit" and text in ("unlimited", "infinite"):
            unset = False
        if not (unset or harmless.fullmatch(key) or text.split()[0] == known.DEFAULTS.get(key)):
            yield row.spelling.get(key, key), value
