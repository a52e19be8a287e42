"""The one interface of every reader."""

from collections.abc import Callable
from dataclasses import dataclass

from queuetune.traces.files.document import Document
from queuetune.traces.log import ReadLog
from queuetune.traces.options import ReadOptions
from queuetune.traces.records import Records


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Document], bool]
    read: Callable[[Document, ReadOptions, ReadLog], Records]
    export: str = ""
    """The command that writes a usable file. It is added to a refusal."""
    has_columns: bool = True
    """Whether --map applies."""
