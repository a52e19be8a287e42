"""The other files of a study, when one is given in place of its history."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal

from queuetune.base.errors import InputError
from queuetune.base.yaml_data import read_data, typed
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.cells.column_names import key
from queuetune.traces.files.content import Content, Source, open_content

Companion = Literal["slurm", "kueue", "volcano", "kubernetes", "site", "config", "speedups"]

_DUMP = "Give a job history here, and make a site of this with `queuetune site read {}`."
_ADVICE: dict[Companion, tuple[str, str]] = {
    "slurm": ("Slurm's settings", _DUMP.format("slurm")),
    "kueue": ("Kueue's settings", _DUMP.format("kueue")),
    "volcano": ("Volcano's settings", _DUMP.format("volcano")),
    "kubernetes": ("a part of Kueue's or Volcano's settings", _DUMP.format("kueue|volcano")),
    "site": ("a site", "Give a job history here, and this with --site."),
    "config": ("a configuration", "`queuetune compare --config` tries it on one."),
    "speedups": ("speed-up curves", "Give a job history here, and this with --speedups."),
}
_SITES: tuple[Companion, ...] = ("site", "slurm", "kueue", "volcano", "kubernetes")
_SLURM = re.compile(
    r"(?im)^(?:Configuration data as of|No reservations in the system|-- Written by queuetune"
    r"|(?:NodeName|PartitionName|ReservationName|ClusterName|SlurmctldHost|AutoDetect) *="
    r"|Name=gpu\b|NODELIST[| ].*GRES| *Name[| ]+Priority[| ]+GraceTime"
    r"| *Cluster[| ]+Account[| ].*\bShare\b.*\bGrp)"
)
_KIND = re.compile(r"""(?<![\w-])"?kind"?: *["']?(\w+)""")
_WORK = {"Job", "Pod", "Workload", "PodGroup"}
_BLOCK = 2**20
_SMALL = 2**18


class CompanionError(InputError):
    """`details` says what the file holds, so that a page can put it where it belongs."""

    def __init__(self, companion: Companion) -> None:
        self.details = {"holds": companion}
        what, advice = _ADVICE[companion]
        super().__init__(f"This file holds {what}, not a job history. {advice}")


def companion(content: Content, header: Collection[str]) -> Companion | None:
    """Ask only of a file that failed as a history, so that no history is ever turned away."""
    if {"model", "speedup"} <= set(map(key, header)) and len(header) <= 4:
        return "speedups"
    if content.kind not in ("text", "json"):
        return None
    if re.search(r"""(?m)^[- ]*apiVersion:|"apiVersion":""", content.head):
        return _kubernetes(content)
    if keys := _top_keys(content):
        if "queues" in keys or "site" in keys:
            return "config" if keys <= Config.model_fields.keys() else None
        if keys & {"gpus", "nodes"} and keys <= Site.model_fields.keys():
            return "site"
    return "slurm" if _SLURM.search(content.head) else None


def site_kind(sources: Iterable[Source]) -> Companion:
    """What a site's files are: a site file, or whose dumps."""
    found = set()
    for source in sources:
        with open_content(source) as content:
            found.add(companion(content, ()))
    for kind in _SITES:
        if kind in found:
            return kind
    raise InputError(
        "That is neither a site file nor a dump of a scheduler's settings. If it is meant as one, "
        "say which under --site, and choose it there."
    )


def _kubernetes(content: Content) -> Companion | None:
    kinds: set[str] = set()
    with content.text() as text:
        while block := text.read(_BLOCK) + text.readline(_BLOCK):
            kinds.update(_KIND.findall(block))
            if kinds & _WORK:
                return None
            if "volcano-scheduler.conf" in block:
                kinds.add("Queue")
    if kinds & {"ClusterQueue", "LocalQueue", "ResourceFlavor", "Cohort", "WorkloadPriorityClass"}:
        return "kueue"
    if "Queue" in kinds:
        return "volcano"
    return "kubernetes" if kinds & {"Node", "PriorityClass", "ConfigMap"} else None


def _top_keys(content: Content) -> set[str]:
    """Of a file that is one YAML or JSON object."""
    if content.kind == "text":
        return set(re.findall(r"(?m)^(\w+):(?: |$)", content.head))
    if len(content.head) < _SMALL:
        with suppress(InputError):
            for document in read_data(content.head.expandtabs(2))[:1]:
                if isinstance(data := typed(document, []), dict):
                    return set(map(str, data))
    return set()
