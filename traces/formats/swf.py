"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from queuetune.traces.cells.labels import among
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.generic import first_known, table_records
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.tables.base_table import Row
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields
from queuetune.traces.tables.text_table import Dialect, TextTable

_COLUMNS = (
    "job submit wait runtime processors cputime memory requestedprocessors requestedtime "
    "requestedmemory status user group application queue partition precedingjob thinktime"
)
_VOCABULARY = {
    "job_id": "job",
    "submit_time": "submit:s",
    "wait": "wait",
    "duration": "runtime",
    "gpus": "processors",
    "requested": "requestedprocessors",
    "time_limit": "requestedtime:s",
    "memory_asked": "requestedmemory",
    "memory_used": "memory",
    "status": "status",
    "user": "user",
    "name": "application",
    "account": "group",
    "queue": "queue",
    "partition": "partition",
    "after": "precedingjob",
}


class _SwfTable(TextTable):
    def split_lines(self) -> Iterator[Row]:
        for place, line in self.lines():
            cells = line.partition(";")[0].split()
            yield place, ["" if cell in ("-1", "-1.0", "-1.00") else cell for cell in cells]


def _recognises(document: Document) -> bool:
    first = re.search(r"^[ \t]*[^;\s].*", document.head, re.MULTILINE)
    cells = first[0].split() if first else []
    return len(cells) == 18 and all(re.fullmatch(r"-?[\d.]+", cell) for cell in cells)


def _read(document: Document) -> JobRows:
    table = _SwfTable(document.content, _COLUMNS.split(), Dialect(), lines_before=0)
    fields = Fields(document, _VOCABULARY, table)
    document.log.assume("SWF has no GPUs, so each processor counts as one GPU.")
    pieces = fields.matches("status", "^[234]$")
    if "job_id" in fields:
        ids = fields.texts("job_id")
        fields.skip("piece of a job that is listed whole", pieces & among(ids, set(ids[~pieces])))
    records = table_records(fields)
    usable = (records.gpus != 0) & ~np.isnan(records.gpus)
    # Most logs have one partition, and there the queue is what tells jobs apart.
    partitioned = "partition" in fields.mapped or len(set(records.partition) - {""}) > 1
    size = _stated_size(document.head)
    gpus = np.where(usable, records.gpus, fields.numbers("requested"))
    kibibytes_each = first_known(*map(fields.optional_numbers, ("memory_asked", "memory_used")))
    return replace(
        records,
        gpus=gpus,
        memory=records.memory if "memory" in fields.mapped else kibibytes_each * gpus / 1024,
        partition=records.partition if partitioned else np.full(len(usable), "", dtype=object),
        qos=records.queue,
        stated_gpus=None if partitioned and document.options.partitions else size,
    )


def _stated_size(head: str) -> float | None:
    for name in ("MaxProcs", "MaxNodes"):
        if found := re.search(rf"(?im)^[ \t]*;[ \t]*{name} *:[ \t]*([1-9]\d{{0,5}})\b", head):
            return float(found[1])
    return None


FORMAT = Format("swf", _recognises, _read)
