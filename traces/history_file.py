"""From a file in any known format to a workload."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from queuetune.base.errors import InputError, LimitError
from queuetune.simulator.model.speedups import Speedups
from queuetune.traces.files.content import Content, Source, open_content
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats import FORMATS, KNOWN_KEYS
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.jobs.selection import NoJobsError, select_jobs
from queuetune.traces.jobs.trace import Trace
from queuetune.traces.tables.column_names import key
from queuetune.traces.tables.document import Document


def read_trace(
    source: Source, options: ReadOptions | None = None, speedups: Speedups | None = None
) -> Trace:
    """Read a job history from a path, from `-` (standard input) or from an open binary file.

    The format is found from the content. A file that cannot be used raises InputError.
    """
    options = options or ReadOptions()
    log = ReadLog(noun="record")
    known = KNOWN_KEYS | {key(entry.column) for entry in options.mapped().values() if entry.column}
    # Absurd numbers may overflow on their way to the check that refuses them.
    with open_content(source, encoding=options.encoding) as content, np.errstate(all="ignore"):
        document = Document(content, known, options.columns)
        found = next(candidate for candidate in FORMATS if candidate.recognises(document))
        if options.map and not found.has_columns:
            raise InputError(f"This is a {found.name} file, whose fields are fixed. Drop --map.")
        advice = f" To export a usable file, run: {found.export}" if found.export else ""
        if content.kind in ("text", "json") and _has_bad_bytes(content):
            note = (
                f"Some bytes are not {content.encoding}, and are read as \ufffd. If names look "
                "wrong, name the file's encoding, as in --encoding cp1252."
            )
            log.warn(note)
            advice += f" {note}"
        try:
            records = found.read(document, options, log)
        except LimitError:
            raise
        except InputError as error:
            raise InputError(f"{error}{advice}") from None
        pa.default_memory_pool().release_unused()
        try:
            return replace(select_jobs(records, options, speedups, log), format=found.name)
        except NoJobsError as error:
            advice = advice or " A job needs a submit time, some GPU and a run time above zero."
            raise InputError(f"{error}{advice}") from None


def _has_bad_bytes(content: Content) -> bool:
    with content.text() as text:
        return any("\ufffd" in block for block in iter(lambda: text.read(2**20), ""))
