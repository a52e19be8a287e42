"""`sacct --json`, in the shapes of every Slurm version since 21.08."""

import math

from queuetune.traces.cells.labels import clean_text
from queuetune.traces.formats.format import json_format
from queuetune.traces.formats.slurm.accounting import (
    EXPORT,
    count_gpus,
    finish_records,
    submitted_after,
    submitted_throttle,
)
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.json_records import Node

# Slurm's 32-bit codes for `no value` and `infinite`.
_NO_VALUE = 0xFFFFFFFE
_NAMED_ALIKE = ("user", "name", "partition", "cluster", "account", "qos")


def _read(document: Document) -> JobRows:
    rows: list[JobRow] = []
    wholes = {}
    for job in document.records:
        if whole := _unwrap(job["het"]["job_id"]):
            wholes[len(rows)] = whole.text()
        rows.append(_record(job, document))
    return finish_records(JobRows.from_rows(rows), wholes, document)


def _record(job: Node, document: Document) -> JobRow:
    time, held = job["time"], job["tres"]["allocated"].each()
    gres = ((x["name"].word(), x["count"].number(0)) for x in held if x["type"].is_word("gres"))
    gpus = count_gpus(gres, document.log, document.options.gpu_resources)
    amounts = {x["type"].word(): x["count"].number_if_any() for x in held}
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
        **{field: job[field].text() for field in _NAMED_ALIKE},
        nodes=_unwrap(job["allocation_nodes"]).number(),
        cpus=amounts.get("cpu", math.nan),
        memory=amounts.get("mem", math.nan),
        reservation=next(iter(_words(job["reservation"], "name")), ""),
        preempted="PREEMPTED" in map(str.upper, _words(job["state"], "current")),
        priority=_unwrap(job["priority"]).number(),
        array=array_id.text() if (array_id := _unwrap(array["job_id"])) else "",
        array_throttle=throttle or submitted_throttle(line),
        after=submitted_after(line),
    )


def _words(node: Node, member: str) -> list[str]:
    """Versions differ in whether these stand alone, in a list or in an object."""
    value = node.value.get(member) if isinstance(node.value, dict) else node.value
    values = value if isinstance(value, list) else [value]
    return [clean_text(each) for each in values if isinstance(each, str)]


def _unwrap(node: Node) -> Node:
    """Newer versions wrap a number, and give it as 0 when it is unset."""
    value = node.value
    if isinstance(value, dict):
        value = node["number"].value if node["set"] and not node["infinite"] else None
    unset = isinstance(value, int) and (value >= _NO_VALUE or value in (-1, -2))
    return Node(None if unset else value, node.place, node.name)


FORMAT = json_format("sacct-json", "job_id time tres", _read, EXPORT)
