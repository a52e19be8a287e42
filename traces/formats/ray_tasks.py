"""Ray's task listing, from its command line or its Python API."""

import math

from queuetune.base.errors import InputError
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.formats.format import json_format
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.json_records import Node

EXPORT = "ray list tasks --detail --format json --limit 10000 > tasks.json"
_ACCELERATORS = ("TPU", "NPU", "HPU", "neuron_cores")
_ROW_CAPS = (100, 10_000)


def _read(document: Document) -> JobRows:
    if not document.has_records_with("required_resources", "creation_time_ms"):
        raise InputError("The listing has no resources and no times, because --detail is missing.")
    document.log.assume("Each attempt of a task is a job, which arrives when the task is created.")
    rows = [_record(task, document) for task in document.records]
    if len(rows) in _ROW_CAPS:
        document.log.warn(
            f"The listing has exactly {len(rows):,} tasks, so Ray probably cut it short."
        )
    return JobRows.from_rows(rows)


def _record(task: Node, document: Document) -> JobRow:
    resources = task["required_resources"]
    gpus = sum(_amount(resources, name) for name in {"GPU", *document.options.gpu_resources})
    for name in _ACCELERATORS:
        if name not in document.options.gpu_resources and _amount(resources, name):
            document.log.left_out(name)
    types = (
        name.partition(":")[2] for name in resources.names() if name.startswith("accelerator_type:")
    )
    if gpus and task["type"].text() == "ACTOR_CREATION_TASK":
        document.log.warn(
            "Actors hold GPUs for life, but the listing times only their constructors, "
            "so their load is badly undercounted."
        )
    start, end = (task[name].instant(per_second=1000) for name in ("start_time_ms", "end_time_ms"))
    is_over = task["state"].is_word("FINISHED", "FAILED")
    return JobRow(
        place=task.place,
        job_id=task["task_id"].text(),
        submit_time=task["creation_time_ms"].instant(per_second=1000),
        gpus=gpus,
        start=start,
        # A task that died with its worker may have no end, and must not seem to run on.
        end=start if is_over and math.isnan(end) else end,
        cpus=_amount_if_any(resources, "CPU"),
        memory=_amount_if_any(resources, "memory") / 2**20,
        name=task["name"].text(),
        gpu_type=clean_text(next(types, "").partition("_group_")[0]).lower(),
    )


def _amount(resources: Node, wanted: str) -> float:
    # A placement group lists one card under the group's name and again under the bundle's.
    names = (name for name in resources.names() if name.partition("_group_")[0] == wanted)
    return max((resources[name].number(0) for name in names), default=0)


def _amount_if_any(resources: Node, wanted: str) -> float:
    try:
        return _amount(resources, wanted)
    except InputError:
        return math.nan


FORMAT = json_format("ray", "task_id attempt_number", _read, EXPORT)
