"""`sacct --json`, in the shapes of every Slurm version since 21.08."""

import math

import numpy as np

from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.slurm.accounting import (
    EXPORT,
    count_gpus,
    finish_records,
    submitted_after,
    submitted_throttle,
)
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.json_records import Node

# Slurm's 32-bit codes for `no value` and `infinite`.
_NO_VALUE = 0xFFFFFFFE


def _read(document: Document, options: ReadOptions, log: ReadLog) -> JobRows:
    rows, runs, wholes = [], [], []
    codes: dict[tuple[str, str], int] = {}
    for job in document.records:
        rows.append(_record(job, options, log))
        cluster, whole = job["cluster"].text(), _unwrap(job["het"]["job_id"])
        runs.append(codes.setdefault((cluster, job["job_id"].text()), len(codes)))
        wholes.append(codes.setdefault((cluster, whole.text()), len(codes)) if whole else -1)
    return finish_records(JobRows.from_rows(rows), np.array(runs), np.array(wholes), options, log)


def _record(job: Node, options: ReadOptions, log: ReadLog) -> JobRow:
    time = job["time"]
    resources = (
        (resource["name"].word(), resource["count"].number(0))
        for resource in job["tres"]["allocated"].each()
        if resource["type"].is_word("gres")
    )
    gpus = count_gpus(resources, log, options.gpu_resources)
    cpus = (
        each["count"] for each in job["tres"]["allocated"].each() if each["type"].is_word("cpu")
    )
    array, line = job["array"], job["submit_line"].text()
    throttle = _unwrap(array["limits"]["max"]["running"]["tasks"]).number()
    return JobRow(
        place=job.place,
        job_id=job["job_id"].text(),
        submit_time=_unwrap(time["submission"]).instant(),
        gpus=gpus.amount,
        gpu_type=gpus.type,
        start=_unwrap(time["start"]).instant(),
        end=_unwrap(time["end"]).instant(),
        duration=_unwrap(time["elapsed"]).number(),
        eligible=_unwrap(time["eligible"]).instant(),
        time_limit=60 * _unwrap(time["limit"]).number(math.nan),
        user=job["user"].text(),
        name=job["name"].text(),
        partition=job["partition"].text(),
        cluster=job["cluster"].text(),
        account=job["account"].text(),
        qos=job["qos"].text(),
        nodes=_unwrap(job["allocation_nodes"]).number(),
        cpus=next(map(Node.number_if_any, cpus), math.nan),
        priority=_unwrap(job["priority"]).number(),
        array=array_id.text() if (array_id := _unwrap(array["job_id"])) else "",
        array_throttle=throttle or submitted_throttle(line),
        after=submitted_after(line),
    )


def _unwrap(node: Node) -> Node:
    """Newer versions wrap a number, and give it as 0 when it is unset."""
    value = node.value
    if isinstance(value, dict):
        value = node["number"].value if node["set"] and not node["infinite"] else None
    unset = isinstance(value, int) and (value >= _NO_VALUE or value in (-1, -2))
    return Node(None if unset else value, node.place, node.name)


FORMAT = Format(
    "sacct-json",
    lambda document: document.has_records_with("job_id", "time", "tres"),
    _read,
    EXPORT,
    has_columns=False,
)
