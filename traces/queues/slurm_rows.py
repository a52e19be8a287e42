"""The rows that squeue and sacct print, and what their cells and states mean."""

import re
import secrets
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from queuetune.base.durations import seconds_in
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.slurm.accounting import tres_cpus, tres_gpus, tres_memory, tres_nodes
from queuetune.traces.queues.queue_state import SchedulerDownError, SkippedRow

# Our name for a column, squeue's and sacct's. No command, script or folder is ever asked for.
_COLUMNS = (
    ("id", "JobArrayID", "JobID"),
    ("state", "State", "State"),
    ("submitted", "SubmitTime", "Submit"),
    ("started", "StartTime", "Start"),
    ("ended", "EndTime", "End"),
    ("limit", "TimeLimit", "Timelimit"),
    ("resources", "tres-alloc", "AllocTRES"),
    ("requested", None, "ReqTRES"),
    ("user", "UserName", "User"),
    ("account", "Account", "Account"),
    ("qos", "QOS", "QOS"),
    ("partition", "Partition", "Partition"),
    ("reservation", "Reservation", "Reservation"),
    ("name", "Name", "JobName"),
    ("reason", "Reason", None),
    ("priority", "PriorityLong", None),
    ("eligible", "EligibleTime", None),
    ("dependency", "Dependency", None),
    ("per_node", "tres-per-node", None),
    ("per_job", "tres-per-job", None),
)
SQUEUE_COLUMNS = {ours: theirs for ours, theirs, _ in _COLUMNS if theirs}
SACCT_COLUMNS = {ours: theirs for ours, _, theirs in _COLUMNS if theirs}
SEPARATOR = f"|{secrets.token_hex(4)}|"
"""Job names may hold any character, so no fixed one would be safe."""

HELD = frozenset({"REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"})
WAITING = HELD | {"PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING"}
RUNNING = frozenset(
    {"RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "RESIZING", "SIGNALING"}
    | {"COMPLETING", "STAGE_OUT"}
)
ENDS = {
    "COMPLETED": ("finished", ""),
    "CANCELLED": ("cancelled", ""),
    "FAILED": ("failed", "It exited with an error."),
    "TIMEOUT": ("failed", "It reached its time limit."),
    "OUT_OF_MEMORY": ("failed", "It ran out of memory."),
    "NODE_FAIL": ("failed", "One of its nodes failed."),
    "BOOT_FAIL": ("failed", "One of its nodes did not boot."),
    "PREEMPTED": ("failed", "It was preempted."),
    "DEADLINE": ("failed", "It missed its deadline."),
    "REQUEUED": ("failed", "It was requeued."),
}
"""To sacct, REQUEUED is how a run ended. To squeue, it is a job that waits again."""
_CUT_SHORT = ("PREEMPTED", "REQUEUED", "NODE_FAIL", "BOOT_FAIL")
_ID = re.compile(r"([0-9]+)(?:([_+])[0-9]+|_\[(.+)\])?")
_LEADING_FOLDERS = re.compile(r"^[.~]*/(.*/)?")

Row = dict[str, str]


class Amounts(NamedTuple):
    gpus: float
    gpu_type: str
    nodes: int | None
    cpus: float | None
    memory: float | None


def squeue_format(*columns: str) -> str:
    return "--Format=" + ",".join(f"{name}:{SEPARATOR}" for name in columns)


def split_rows(
    text: str, columns: Mapping[str, str], program: str, skipped: list[SkippedRow]
) -> Iterator[Row]:
    """A row with too few or too many cells is added to `skipped`."""
    *lines, rest = f"{text.rstrip()}\n".split(f"{SEPARATOR}\n")
    if rest.strip():
        raise SchedulerDownError(f"Cannot read the output of {program}: it is cut off.")
    names, at = tuple(columns), 0
    while at < len(lines):
        cells, at = lines[at].split(SEPARATOR), at + 1
        if len(cells) < len(names) and at < len(lines):
            # A name that begins with a line break looks like the end of its row.
            whole = f"{lines[at - 1]}{SEPARATOR}\n{lines[at]}".split(SEPARATOR)
            if len(whole) == len(names):
                cells, at = whole, at + 1
        cells[0] = cells[0].strip()
        if len(cells) == len(names):
            yield dict(zip(names, cells, strict=True))
        else:
            error = ValueError(f"{program} gave {len(cells)} of its {len(names)} columns")
            skipped.append(unreadable(cells[0], error))


def unreadable(id_: str, error: ValueError) -> SkippedRow:
    return SkippedRow.because_of(name_of(id_), error)


def name_of(id_: str) -> str:
    """A range of tasks goes by the id of its array."""
    return id_.partition("_[")[0]


def whole_of(id_: str) -> str:
    """The array of a task, or the heterogeneous job of a part. Dependencies name those."""
    return id_.partition("_")[0].partition("+")[0]


def request_in(row: Row) -> dict[str, Any]:
    """The fields of a QueuedJob that say what it asks for."""
    if not (match := _ID.fullmatch(row["id"])):
        raise ValueError("its id or its list of tasks is cut off")
    number, joint, tasks = match.groups()
    gpus, gpu_type, nodes, cpus, memory = amounts_in(row["resources"])
    name = row["name"]
    return {
        "id": number if tasks else row["id"],
        "tasks": tasks,
        "array": number if joint or tasks else None,
        "gpus": gpus,
        "gpu_type": gpu_type,
        "nodes": nodes,
        "cpus": cpus,
        "memory": memory,
        "reservation": _text(row["reservation"]),
        "submitted": time_in(row["submitted"]),
        "time_limit": limit_in(row["limit"]),
        "user": row["user"][:MAX_LABEL],
        "account": _text(row["account"]),
        "qos": _text(row["qos"]),
        "partition": _text(row["partition"]),
        # A name is often the path of a script.
        "name": (_LEADING_FOLDERS.sub("", name) if "/" in name else name)[:MAX_LABEL],
    }


def end_in(row: Row, ran: bool) -> dict[str, Any]:
    """Slurm gives a start even to some jobs that were cancelled while they waited."""
    state = row["state"].partition(" ")[0]
    if state not in ENDS:
        raise ValueError(f"its state, {state}, is not known")
    if (ended := time_in(row["ended"])) is None:
        raise ValueError("it has ended, but at no time")
    how = {"state": ENDS[state][0], "reason": ENDS[state][1], "preempted": state in _CUT_SHORT}
    return how | {"started": time_in(row["started"]) if ran else None, "ended": ended}


@lru_cache(4096)
def amounts_in(resources: str) -> Amounts:
    resources = resources.strip()
    try:
        gpus, nodes = tres_gpus(resources, ReadLog()), tres_nodes(resources)
    except ValueError as error:
        raise ValueError(f"its list of resources {error}") from None
    # One node is only what Slurm assumes until it has placed a job.
    count = int(min(nodes, 1e18)) if nodes > 1 else None
    cpus, memory = tres_cpus(resources), tres_memory(resources)
    plausible = _plausible("cpus", cpus), _plausible("memory", memory)
    return Amounts(gpus.amount, gpus.type[:MAX_LABEL], count, *plausible)


@lru_cache(4096)
def limit_in(text: str) -> float | None:
    return seconds_in(text, 60, 60) or None


def time_in(text: str) -> float | None:
    return float(text) or None if text.isdecimal() else None


def _plausible(name: str, amount: float) -> float | None:
    least, most = FIELDS[name].range
    return amount if least <= amount <= most else None


def _text(text: str) -> str:
    return "" if text in ("(null)", "N/A") else text[:MAX_LABEL]
