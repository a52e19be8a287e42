"""From a file in any known format to a workload."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from queuetune.base.errors import InputError, LimitError
from queuetune.simulator.model.speedups import Speedups
from queuetune.traces.cells.column_names import key
from queuetune.traces.files.content import Content, Source, open_content
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats import FORMATS, KNOWN_KEYS
from queuetune.traces.formats.companions import CompanionError, companion
from queuetune.traces.formats.format import Format, export_advice
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.jobs.selection import select_jobs
from queuetune.traces.jobs.trace import Trace
from queuetune.traces.tables.document import Document


def read_trace(
    source: Source, options: ReadOptions | None = None, speedups: Speedups | None = None
) -> Trace:
    """Read a job history from a path, from `-` (standard input) or from an open binary file.

    The format is found from the content. A file that cannot be used raises InputError, whose
    `header` lists the file's columns if it has any.
    """
    options, log = options or ReadOptions(), ReadLog(noun="record")
    try:
        with open_content(source, encoding=options.encoding, has_option=True) as content:
            return _trace(content, options, speedups, log)
    except InputError as error:
        error.header = log.header  # type: ignore[attr-defined]
        raise


def _trace(
    content: Content, options: ReadOptions, speedups: Speedups | None, log: ReadLog
) -> Trace:
    try:
        # Absurd numbers may overflow on their way to the check that refuses them.
        with np.errstate(all="ignore"):
            found, rows = _read(content, options, log)
            pa.default_memory_pool().release_unused()
            trace = select_jobs(rows, options, speedups, log, export_advice(found.export))
    except LimitError:
        raise
    except InputError:
        if other := companion(content, log.header):
            raise CompanionError(other) from None
        raise
    return replace(trace, format=found.name, options=options)


def _read(content: Content, options: ReadOptions, log: ReadLog) -> tuple[Format, JobRows]:
    known = KNOWN_KEYS | {key(entry.column) for entry in options.mapped().values() if entry.column}
    document = Document(content, known, options, log)
    found = next(candidate for candidate in FORMATS if candidate.recognises(document))
    if options.map and not found.has_columns:
        raise InputError(f"This is a {found.name} file, whose fields are fixed. Drop --map.")
    try:
        return found, found.read(document)
    except LimitError:
        raise
    except InputError as error:
        raise InputError(f"{error}{export_advice(found.export)}") from None
