"""Ray's task listing, from its command line or its Python API."""

from queuetune.base.errors import InputError
from queuetune.traces.files.json_records import Node
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.document import Document

EXPORT = "ray list tasks --detail --format json --limit 10000 > tasks.json"
_ROW_CAPS = (100, 10_000)


def _read(document: Document, options: ReadOptions, log: ReadLog) -> JobRows:
    if not document.records.has("required_resources", "creation_time_ms"):
        raise InputError("The listing has no resources and no times, because --detail is missing.")
    log.assume("Each attempt of a task is a job, which arrives when the task is created.")
    rows = [_record(task, log) for task in document.records]
    if len(rows) in _ROW_CAPS:
        log.warn(f"The listing has exactly {len(rows):,} tasks, so Ray probably cut it short.")
    return JobRows.from_rows(rows)


def _record(task: Node, log: ReadLog) -> JobRow:
    gpus = _gpus(task["required_resources"])
    if gpus and task["type"].text() == "ACTOR_CREATION_TASK":
        log.warn(
            "Actors hold GPUs for life, but the listing times only their constructors, "
            "so their load is badly undercounted."
        )
    return JobRow(
        place=task.place,
        job_id=task["task_id"].text(),
        submit=task["creation_time_ms"].instant(per_second=1000),
        gpus=gpus,
        start=task["start_time_ms"].instant(per_second=1000),
        end=task["end_time_ms"].instant(per_second=1000),
        name=task["name"].text(),
    )


def _gpus(resources: Node) -> float:
    # A placement group lists one card under the group's name and again under the bundle's.
    names = (name for name in resources.names() if name == "GPU" or name.startswith("GPU_group_"))
    return max((resources[name].number(0) for name in names), default=0)


FORMAT = Format(
    "ray",
    lambda document: document.has_records_with("task_id", "attempt_number"),
    _read,
    EXPORT,
    has_columns=False,
)
