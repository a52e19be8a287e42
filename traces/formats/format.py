"""The one interface of every reader."""

from collections.abc import Callable
from dataclasses import dataclass

from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.tables.document import Document


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Document], bool]
    read: Callable[[Document], JobRows]
    export: str = ""
    """The command that writes a usable file. It is added to a refusal."""
    has_columns: bool = True
    """Whether --map applies."""


def json_format(
    name: str, keys: str, read: Callable[[Document], JobRows], export: str = ""
) -> Format:
    """For a file whose first record has all of `keys`."""
    return Format(name, lambda file: file.has_records_with(*keys.split()), read, export, False)


def export_advice(command: str) -> str:
    return command and f" To export a usable file, run: {command}"
