"""Our own queues on a Slurm site: from our Lua script's answer to sbatch, or from its text."""

import re
from dataclasses import dataclass, field

from queuetune.base.errors import InputError
from queuetune.base.words import listed
from queuetune.simulator.model.names import MAX_QUEUES
from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.our_queues import installed_from, mark_in

ASK = ("sbatch", "--test-only", "-Jqueuetune-status", "-pqueuetune-status", "-t1", "--wrap=true")
"""slurmctld runs job_submit.lua even for a test, and passes its words on to any user. Where ours
is not there to answer, the unknown partition ends the test before it takes a job id."""
ANSWER = "queuetune:"
SCRIPT_FILE = "queuetune.lua"
CANNOT_TELL = (
    "Lua rules are on, and queuetune's script is not known to be among them. If you have installed "
    "its queues, add the controller's queuetune.lua to the dumps, or give --installed POINT."
)
_SAID = re.compile(rf"(?:^|\s){ANSWER} (status|queue) (.*)")
_SCRIPT = re.compile(r"(?ms)^-- Written by queuetune (?>.*?^function slurm_job_modify).*?^end\b")
_BOUNDS = ("max_size", "max_time", "max_gpus")


@dataclass
class Script:
    """What one of our Lua scripts does."""

    status: dict[str, str]
    queues: list[dict[str, str]] = field(default_factory=list)

    def installed(self, site: Site, left_out: LeftOut) -> Installed | None:
        """None for a trial, and for queues with a QOS each, which the site has among its own."""
        if self.status.get("trial") == "true" or not any("points" in x for x in self.queues):
            return None
        routed = set(filter(None, self.status.get("partitions", "").split(",")))
        with_gpus = {name for group in site.gpu_nodes for name in group.partitions}
        if routed and (others := sorted(with_gpus - routed)):
            left_out.note(
                f"queuetune's queues leave out {listed(others)}: in the model, they take all jobs."
            )
        if self.status.get("whole_nodes") == "true":
            left_out.note("queuetune's queues size a job by whole nodes; the model, by its GPUs.")
        # For a fitted site, 0.2.0 wrote the scale as a quotient.
        over, _, under = self.status.get("scale", "1").partition(" / ")
        scale = _number({"scale": over}, "scale") / (_number({"scale": under or "1"}, "scale") or 1)
        queues = {
            row.get("name", ""): {name: row[name] for name in _BOUNDS if name in row}
            | {"points": int(_number(row, "points") * scale + 0.5)}
            | {"max_share": min(_number(row, "licences") / site.total_gpus, 1) or None}
            for row in self.queues
        }
        since = _number(self.status, "since") or None
        return installed_from(queues, mark=self.status.get("point") or None, since=since)


def take_script(text: str) -> tuple[Script | None, str]:
    """From the text of a queuetune.lua, if the dump has one; and the rest of the dump."""
    start = text.find("-- Written by queuetune ")
    if start < 0 or not (found := _SCRIPT.match(text, start)):
        return None, text
    lua = found[0]
    own = {name.lower(): x for name, x in re.findall(r'(?m)^local ([A-Z_]+) = "?([^"\n]*)', lua)}
    partitions = re.search(r"(?m)^local PARTITIONS = (.*)", lua)
    status = own | {
        "point": own.get("point") or mark_in(lua[:200]) or "",
        "whole_nodes": own.get("always_whole_nodes", ""),
        "partitions": ",".join(re.findall(r'"([^"]+)"', partitions[1] if partitions else "")),
    }
    rows = re.findall(r"(?m)^  (\{name = .{1,400})", lua)[:MAX_QUEUES]
    return Script(status, list(map(_pairs, rows))), text[:start] + text[found.end() :]


def heard(line: str, so_far: Script | None) -> Script | None:
    """The answer with this line of sbatch's in it. None if the line is no part of one."""
    if not (said := _SAID.search(line[:30_000])):
        return None
    if said[1] == "status":
        return Script(_pairs(said[2]))
    if so_far and len(so_far.queues) < MAX_QUEUES:
        so_far.queues.append(_pairs(said[2]))
    return so_far


def _pairs(text: str) -> dict[str, str]:
    words = text.strip("{}, \r").replace(" = ", "=").replace('"', "").split()
    return {name: x.rstrip(",") for name, _, x in (word.partition("=") for word in words)}


def _number(row: dict[str, str], name: str) -> float:
    if name not in row:
        return 0
    if not re.fullmatch(r"\d{1,20}(\.\d{1,20})?(e[-+]?\d\d?)?", row[name]):
        raise InputError(
            f"What queuetune's script says of `{name}` is not a number. "
            "Make the dump again, and do not edit it."
        )
    return float(row[name])
