"""Which of squeue's rows a mirror needs, and the jobs that they stand for."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.traces.formats.slurm.accounting import gres_gpus
from queuetune.traces.queues.queue_state import QueuedJob, SkippedRow, task_ranges
from queuetune.traces.queues.slurm_dependencies import Dependencies, Wait, has_dependencies
from queuetune.traces.queues.slurm_rows import (
    HELD,
    RUNNING,
    SQUEUE_COLUMNS,
    WAITING,
    Amounts,
    Row,
    amounts_in,
    end_in,
    name_of,
    request_in,
    time_in,
    unreadable,
    whole_of,
)
from queuetune.traces.queues.whole_nodes import WholeNodes

# Backfill looks no further down the line, and a huge array must not crowd out the GPU jobs.
_MOST_WAITING_WITHOUT_GPUS = 2000
_NUMBERS = re.compile(r"([0-9]{1,18})\D*([0-9]{0,18})")
_all_but_priority = itemgetter(*(name for name in SQUEUE_COLUMNS if name != "priority"))
_ELSEWHERE = "Another cluster of the federation runs it."
_SHARE = "It asks for a share of a GPU, and those are not counted."
_SHARES = "Jobs on shares of a GPU (gres/shard, gres/mps) are not counted, so times may be early."


@dataclass(frozen=True)
class Scope:
    """Each test takes the partitions that a job names."""

    watches: Callable[[str], bool] = lambda _: True
    competes: Callable[[str], bool] = lambda _: False
    """Whether jobs without GPUs are followed there."""
    whole_nodes: WholeNodes | None = None


@dataclass
class Listing:
    jobs: list[QueuedJob] = field(default_factory=list)
    skipped: list[SkippedRow] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    made_from: dict[str, tuple[object, QueuedJob]] = field(default_factory=dict)
    """By row, for the next poll, in which most jobs differ in their priority at most."""


class _Listed(NamedTuple):
    row: Row
    amounts: Amounts


def queued_jobs(
    rows: Iterable[Row], at: float, scope: Scope, last: Listing | None = None
) -> Listing:
    """In order of submission. A job with no GPUs is kept if it competes, or a GPU job needs it."""
    rows, found = sorted(rows, key=_submission_order), Listing()
    own, others = _by_gpus(rows, at, scope, found)
    rivals = _rivals([x.row for x in others if scope.competes(x.row["partition"])])
    dependencies = Dependencies(rows)
    waits = {
        row["id"]: dependencies.of(row)
        for row, _ in chain(own, (x for x in others if x.row["id"] in rivals))
        if has_dependencies(row) and row["state"] in WAITING
    }
    awaited = {whole_of(name) for wait in waits.values() for name in wait.after}
    if needed := [x for x in others if x.row["id"] in rivals or whole_of(x.row["id"]) in awaited]:
        own = sorted(own + needed, key=lambda each: _submission_order(each.row))
    made_from = last.made_from if last else {}
    for row, amounts in own:
        id_, wait = row["id"], waits.get(row["id"])
        source = _all_but_priority(row), row["priority"] == "0", amounts, wait
        try:
            was, job = made_from.get(id_, (None, None))
            if job is None or source != was or not amounts.gpus:
                fields = _fields(row, amounts, wait, at)
                if not amounts.gpus and whole_of(id_) not in awaited:
                    fields["tasks"] = rivals[id_] or fields["tasks"]
                elif not (amounts.gpus or scope.competes(row["partition"])):
                    fields["cpus"] = fields["memory"] = None
                job = QueuedJob.model_validate(fields)
            elif job.priority is not None and job.priority != (priority := _priority(row)):
                job = job.model_copy(update={"priority": priority})
        except ValueError as error:
            found.skipped.append(unreadable(id_, error))
        else:
            found.jobs.append(job)
            found.made_from[id_] = source, job
    return found


def _by_gpus(
    rows: list[Row], at: float, scope: Scope, found: Listing
) -> tuple[list[_Listed], list[_Listed]]:
    """The watched jobs that hold GPUs or will, and the jobs anywhere that will hold none."""
    watched, own, others = list[_Listed](), list[_Listed](), list[_Listed]()
    for row in rows:
        if row["state"] == "COMPLETING" and (time_in(row["started"]) or math.inf) > at + 60:
            # It was requeued, and its last run is being cleaned up.
            row["state"] = "PENDING"
        is_watched = scope.watches(row["partition"])
        try:
            listed = _Listed(row, amounts_in(row["resources"]))
        except ValueError as error:
            found.skipped += [unreadable(row["id"], error)] * is_watched
            continue
        if row["state"] == "REVOKED":
            found.skipped += [_left_out(row, _ELSEWHERE)] * is_watched
        elif is_watched:
            watched.append(listed)
        elif not listed.amounts.gpus:
            others.append(listed)
    if whole := scope.whole_nodes:
        whole.learn(each for each in watched if each.row["state"] in WAITING)
    for each in watched:
        row, asked = each
        if whole and row["state"] in WAITING and (held := whole.amounts(row, asked)) is not asked:
            each = _Listed(row, held)
        (own if each.amounts.gpus else others).append(each)
        is_live = row["state"] in WAITING or row["state"] in RUNNING
        if not each.amounts.gpus and is_live and re.search("gres/(shard|mps)", row["resources"]):
            found.skipped.append(_left_out(row, _SHARE))
            found.notices = [_SHARES]
    return own, others


def _left_out(row: Row, reason: str) -> SkippedRow:
    return SkippedRow(id=name_of(row["id"])[:MAX_LABEL] or "?", reason=reason)


def _fields(row: Row, amounts: Amounts, wait: Wait | None, at: float) -> dict[str, Any]:
    fields, state = request_in(row), row["state"]
    fields["gpus"], _, fields["nodes"], fields["cpus"], _ = amounts
    if not amounts.gpu_type and "gpu:" in (asked := f"{row['per_node']},{row['per_job']}"):
        fields["gpu_type"] = gres_gpus(asked).type[:MAX_LABEL]
    started = time_in(row["started"])
    if state in WAITING:
        _add_wait(fields, row, wait, at)
        fields["scheduler_start"] = started
    elif state in RUNNING:
        if started is None:
            raise ValueError("it runs, but has no start")
        fields["state"], fields["started"] = "running", started
    else:
        fields |= end_in(row, state != "CANCELLED" or row["started"] != row["ended"])
    return fields


def _add_wait(fields: dict[str, Any], row: Row, wait: Wait | None, at: float) -> None:
    priority, eligible, reason = _priority(row), time_in(row["eligible"]), row["reason"]
    held = priority == 0 or row["state"] in HELD
    begins = eligible if eligible and (eligible > at or reason == "BeginTime") else None
    if wait:
        fields["after"] = wait.after
        if wait.until < math.inf:
            begins = max(begins or 0, wait.until) or None
        elif not held:
            held, reason = True, "DependencyNeverSatisfied" if wait.hopeless else "Dependency"
    fields["state"], fields["priority"] = "held" if held else "waiting", priority
    fields["reason"], fields["not_before"] = reason[:MAX_LABEL], begins


def _priority(row: Row) -> float:
    if not (row["priority"].isdecimal() and (priority := float(row["priority"])) < 2**32):
        raise ValueError(f"its priority is {row['priority'][:20] or 'missing'}")
    return priority


def _rivals(rows: list[Row]) -> dict[str, str | None]:
    """The ids of the jobs without GPUs to follow, with the first tasks of an array that is cut."""
    rivals: dict[str, str | None] = {x["id"]: None for x in rows if x["state"] not in WAITING}
    waiting, room = [x for x in rows if x["state"] in WAITING], _MOST_WAITING_WITHOUT_GPUS
    for row in sorted(waiting, key=lambda row: -(time_in(row["priority"]) or 0)):
        if room <= 0:
            break
        rivals[row["id"]], count = None, 1
        # A list that cannot be read is named later.
        with suppress(ValueError):
            if tasks := row["id"].partition("_[")[2][:-1]:
                ranges, throttle = task_ranges(tasks)
                if (count := sum(map(len, ranges))) > room:
                    first = ",".join(map(str, islice(chain(*ranges), room)))
                    rivals[row["id"]] = f"{first}%{throttle}" if throttle else first
        room -= count
    return rivals


def _submission_order(row: Row) -> tuple[int, int]:
    match = _NUMBERS.match(row["id"])
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)
