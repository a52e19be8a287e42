"""The one interface of every reader."""

from collections.abc import Callable
from dataclasses import dataclass

from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.document import Document


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Document], bool]
    read: Callable[[Document, ReadOptions, ReadLog], JobRows]
    export: str = ""
    """The command that writes a usable file. It is added to a refusal."""
    has_columns: bool = True
    """Whether --map applies."""
