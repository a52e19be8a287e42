"""Slurm's present queue, from `squeue` and `sacct`. Every command here only reads."""

import logging
import math
import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, islice
from typing import Any

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.simulator.model.sites.placement import usable_groups
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import partitions_of
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.links import array_of, dependency_ids
from queuetune.traces.formats.slurm.accounting import (
    gres_gpus,
    tres_cpus,
    tres_gpus,
    tres_memory,
    tres_nodes,
)
from queuetune.traces.queues.queue_state import (
    MAX_DEPENDENCIES,
    QueuedJob,
    QueueReading,
    SchedulerDownError,
    task_ranges,
)
from queuetune.traces.queues.slurm_commands import dump_slurm, run_slurm
from queuetune.traces.sites.slurm import parse_slurm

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
_SACCT_COLUMNS = {ours: theirs for ours, _, theirs in _COLUMNS if theirs}
_ENDS = {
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
_HELD = ("REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD")
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_FED", *_HELD)
_DAY = 86_400
# Backfill looks no further down the line, and a huge array must not crowd out the GPU jobs.
_MOST_WAITING_WITHOUT_GPUS = 2000
_RANGE = re.compile(r"(\d+)_\[(.+)\]")
_LEADING_FOLDERS = re.compile(r"^[.~]*/(.*/)?")

_log = logging.getLogger(__name__)
Row = dict[str, str]
Competes = Callable[[str], bool]
"""Whether the jobs without GPUs that name these partitions are followed."""


def _none(partitions: str) -> bool:
    return False


class SlurmQueue:
    scheduler = "slurm"

    def __init__(self, partitions: Sequence[str] = (), timeout: float = 120) -> None:
        self._only = [f"--partition={','.join(partitions)}"] if partitions else []
        self._partitions, self._timeout = set(partitions), timeout
        # Job names may hold any character, so no fixed separator would be safe.
        self._separator = f"|{secrets.token_hex(4)}|"
        self._competes: Competes = _none

    def compete_on(self, site: Site | None) -> None:
        """Also read the jobs without GPUs that may take this site's CPUs or memory."""

        def has_nodes(partitions: str) -> bool:
            assert site
            return any(usable_groups(site, name, "") for name in partitions_of(site, partitions))

        self._competes = cache(has_nodes) if site and site.counted else _none

    def site(self) -> Site:
        text = dump_slurm(self._timeout)
        if not re.search(r"^AccountingStorageTRES\s*=.*gres/gpu", text, re.MULTILINE):
            raise InputError(
                "Slurm does not record GPUs. Add gres/gpu to AccountingStorageTRES in slurm.conf."
            )
        if re.search(r"^PrivateData\s*=.*jobs", text, re.MULTILINE):
            _log.warning("PrivateData hides others' jobs, unless this user is a Slurm operator.")
        site = parse_slurm(text)
        if not self._partitions:
            return site
        nodes = [group for group in site.nodes if self._partitions & {*group.partitions}]
        if unknown := self._partitions - {x for y in nodes if y.gpus for x in y.partitions}:
            raise InputError(f"Slurm has no partition {min(unknown)!r} with GPUs. See sinfo.")
        # A reservation that no node names would take them all.
        gone = {name for group in site.nodes for name in group.reservations}
        gone -= {name for group in nodes for name in group.reservations}
        reservations = [each for each in site.reservations if each.name not in gone]
        return site.replace(nodes=nodes, gpus=None, reservations=reservations)

    def read(self, ended_since: float) -> QueueReading:
        at = time.time()
        columns = ",".join(f"{name}:{self._separator}" for name in SQUEUE_COLUMNS.values())
        text = self._run("squeue", "-a", "-h", "--states=all", *self._only, f"--Format={columns}")
        jobs = queued_jobs(self._rows(text, SQUEUE_COLUMNS, "squeue"), at, self._competes)
        # Asked second, so that it knows of every job that has left the queue.
        try:
            return QueueReading(at, [*jobs, *self._ended(ended_since)])
        except SchedulerDownError as error:
            return QueueReading(at, jobs, f"{error} Jobs that have ended may still be shown.")

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def _ended(self, since: float) -> Iterator[QueuedJob]:
        """A day at a time, which spares the accounting database."""
        for first in range(int(since), int(time.time()) + 1, _DAY):
            # Times relative to now need no time zone. The spans overlap, since now moves.
            ago = math.ceil(time.time() - first) + 1
            if ago > _DAY and ago // _DAY % 5 == 0:
                _log.info("Reading the jobs that ended %d days ago.", ago // _DAY)
            text = self._run(
                *("sacct", "-a", "-X", "-D", "-n", "-p", f"--delimiter={self._separator}"),
                *(f"--starttime=now-{ago}", f"--endtime=now-{max(ago - _DAY - 60, 0)}"),
                *(f"--state={','.join(_ENDS)}", *self._only),
                f"--format={','.join(_SACCT_COLUMNS.values())}",
            )
            for row in self._rows(text, _SACCT_COLUMNS, "sacct"):
                ran, row["resources"] = bool(row["resources"]), row["resources"] or row["requested"]
                followed = _gpus(row["resources"])[0] or (ran and self._competes(row["partition"]))
                if followed and (end := _end(row, ran)):
                    yield QueuedJob(**_request(row), **end)

    def _rows(self, text: str, columns: dict[str, str], program: str) -> list[Row]:
        *cells, rest = text.split(self._separator)
        if rest.strip() or len(cells) % len(columns):
            raise SchedulerDownError(f"Cannot read the output of {program}: it is cut off.")
        rows = zip(*[iter(cells)] * len(columns), strict=True)
        return [dict(zip(columns, (row[0].strip(), *row[1:]), strict=True)) for row in rows]

    def _run(self, *command: str) -> str:
        return run_slurm(*command, timeout=self._timeout)


def queued_jobs(rows: list[Row], at: float, competes: Competes = _none) -> list[QueuedJob]:
    """In order of submission. A job with no GPUs is kept if it competes, or a GPU job needs it."""
    rows = sorted(rows, key=_submission_order)
    awaited = {
        name
        for dependency in {row["dependency"] for row in rows if _gpus(row["resources"])[0]}
        for name in _dependencies(dependency)
    }
    rivals = _rivals(rows, competes)
    jobs = []
    namesakes: dict[tuple[str, str], str] = {}
    for row in rows:
        if not (_gpus(row["resources"])[0] or row["id"] in awaited or row["id"] in rivals):
            continue
        request = _request(row)
        request["tasks"] = rivals.get(row["id"]) or request["tasks"]
        if not request["gpu_type"] and "gpu:" in (asked := f"{row['per_node']},{row['per_job']}"):
            request["gpu_type"] = gres_gpus(asked).type[:MAX_LABEL]
        started = _time(row["started"])
        if row["state"] in _WAITING:
            after = _dependencies(row["dependency"], row["id"].partition("_")[2])
            if "singleton" in row["dependency"] and (row["user"], row["name"]) in namesakes:
                after += (namesakes[row["user"], row["name"]],)
            jobs.append(QueuedJob(**request, **_waiting(row, at), after=after[-MAX_DEPENDENCIES:]))
        elif end := _end(row, row["state"] != "CANCELLED" or row["started"] != row["ended"]):
            jobs.append(QueuedJob(**request, **end))
            continue
        # While a requeued job is cleaned up, it is neither its last run nor its next.
        elif started is not None:
            jobs.append(QueuedJob(**request, state="running", started=started))
        namesakes[row["user"], row["name"]] = request["id"]
    return jobs


def _rivals(rows: list[Row], competes: Competes) -> dict[str, str | None]:
    """The ids of the jobs without GPUs to follow, with the first tasks of an array that is cut."""
    if competes is _none:
        return {}
    rows = [x for x in rows if not _gpus(x["resources"])[0] and competes(x["partition"])]
    rivals: dict[str, str | None] = {x["id"]: None for x in rows if x["state"] not in _WAITING}
    waiting, room = [x for x in rows if x["state"] in _WAITING], _MOST_WAITING_WITHOUT_GPUS
    for row in sorted(waiting, key=lambda row: -float(row["priority"])):
        if room <= 0:
            break
        rivals[row["id"]], count = None, 1
        if array := _RANGE.fullmatch(row["id"]):
            ranges, throttle = task_ranges(array[2])
            if (count := sum(map(len, ranges))) > room:
                first = ",".join(map(str, islice(chain(*ranges), room)))
                rivals[row["id"]] = f"{first}%{throttle}" if throttle else first
        room -= count
    return rivals


def _submission_order(row: Row) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", row["id"])[:2]]


def _request(row: Row) -> dict[str, Any]:
    gpus, gpu_type, nodes = _gpus(row["resources"])
    tasks = _RANGE.fullmatch(row["id"]) if "[" in row["id"] else None
    return {
        "id": tasks[1] if tasks else row["id"],
        "tasks": tasks and tasks[2],
        "array": array_of(row["id"]) if "_" in row["id"] else None,
        "gpus": gpus,
        "gpu_type": gpu_type,
        "nodes": nodes,
        **_amounts(row["resources"]),
        "reservation": _text(row["reservation"]),
        "submitted": _time(row["submitted"]),
        "time_limit": _limit(row["limit"]),
        "user": row["user"][:MAX_LABEL],
        "account": _text(row["account"]),
        "qos": _text(row["qos"]),
        "partition": _text(row["partition"]),
        # A name is often the path of a script.
        "name": _LEADING_FOLDERS.sub("", row["name"])[:MAX_LABEL],
    }


def _waiting(row: Row, at: float) -> dict[str, Any]:
    priority, eligible = float(row["priority"]), _time(row["eligible"])
    return {
        "state": "held" if priority == 0 or row["state"] in _HELD else "waiting",
        "priority": priority,
        "reason": row["reason"][:MAX_LABEL],
        "not_before": eligible if eligible and eligible > at else None,
        "scheduler_start": _time(row["started"]),
    }


def _end(row: Row, ran: bool) -> dict[str, Any] | None:
    """Slurm gives a start even to some jobs that were cancelled while they waited."""
    outcome, ended = _ENDS.get(row["state"].partition(" ")[0]), _time(row["ended"])
    if outcome is None or ended is None:
        return None
    started = _time(row["started"]) if ran else None
    how = {"state": outcome[0], "reason": outcome[1], "preempted": row["state"] == "PREEMPTED"}
    return how | {"started": started, "ended": ended}


def _dependencies(text: str, task: str = "") -> tuple[str, ...]:
    if not text.startswith(("after", "singleton")):
        return ()
    if task.isdecimal():
        text = re.sub(r"(aftercorr:\d+)_\*", rf"\1_{task}", text)
    # Of several that would each do, the first stands for all.
    return tuple(filter(None, dependency_ids(text.partition("?")[0]).split(",")))


@lru_cache(4096)
def _gpus(resources: str) -> tuple[float, str, int | None]:
    gpus, nodes = tres_gpus(resources.strip(), ReadLog()), tres_nodes(resources)
    # One node is only what Slurm assumes until it has placed a job.
    return gpus.amount, gpus.type[:MAX_LABEL], int(nodes) if nodes > 1 else None


@lru_cache(4096)
def _amounts(resources: str) -> dict[str, float | None]:
    found = {"cpus": tres_cpus(resources), "memory": tres_memory(resources.strip())}
    return {name: _plausible(name, amount) for name, amount in found.items()}


def _plausible(name: str, amount: float) -> float | None:
    least, most = FIELDS[name].range
    return amount if least <= amount <= most else None


@lru_cache(4096)
def _limit(text: str) -> float | None:
    return seconds_in(text, 60, 60) or None


def _time(text: str) -> float | None:
    return float(text) or None if text.isdecimal() else None


def _text(text: str) -> str:
    return "" if text == "(null)" else text[:MAX_LABEL]
