"""One file, seen in whichever way a reader needs: as text, as JSON records or as a table."""

from dataclasses import dataclass
from functools import cached_property

from queuetune.base.errors import InputError
from queuetune.traces.files.content import Content
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.base_table import Table
from queuetune.traces.tables.json_records import JsonRecords
from queuetune.traces.tables.objects import ObjectTable
from queuetune.traces.tables.parquet import ParquetTable
from queuetune.traces.tables.text_table import find_text_table
from queuetune.traces.tables.workbook import WorkbookTable


@dataclass(frozen=True)
class Document:
    content: Content
    known: set[str]
    """Column keys that help to find the header."""
    options: ReadOptions
    log: ReadLog

    @property
    def head(self) -> str:
        """The start of a plain text file; empty for other kinds."""
        return self.content.head if self.content.kind == "text" else ""

    @cached_property
    def records(self) -> JsonRecords:
        return JsonRecords(self.content)

    @cached_property
    def record_keys(self) -> list[str]:
        """Those of a JSON file's first record; none for other kinds."""
        if self.content.kind != "json":
            return []
        for record in self.records:
            return record.names()
        raise InputError(
            "The file lists no jobs. Export a longer period, for all users or namespaces."
        )

    def has_records_with(self, *keys: str) -> bool:
        return set(keys) <= set(self.record_keys)

    @cached_property
    def table(self) -> Table:
        match self.content.kind:
            case "workbook":
                return WorkbookTable(self.content, self.known, self.options.columns)
            case "parquet":
                return ParquetTable(self.content)
            case "json":
                return ObjectTable(self.records)
            case "text":
                return find_text_table(self.content, self.known, self.options.columns)
