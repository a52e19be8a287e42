"""The sheet of an Excel workbook that looks most like the table we want."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.traces.files.content import Content
from queuetune.traces.files.input_limits import MAX_WORKBOOK_BYTES, check_bytes, check_rows
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.tables.base_table import (
    HEADER_SEARCH_ROWS,
    Row,
    RowTable,
    header_score,
)


class WorkbookTable(RowTable):
    noun = "row"

    def __init__(self, content: Content, known: set[str], columns: Sequence[str]) -> None:
        from openpyxl import load_workbook

        with _damage_reported():
            with zipfile.ZipFile(content.binary()) as archive:
                size = sum(member.file_size for member in archive.infolist())
            check_bytes(size, MAX_WORKBOOK_BYTES, "The workbook")
            self._sheets = load_workbook(
                content.binary(), read_only=True, data_only=True
            ).worksheets
            candidates = (
                (sheet, place, cells)
                for sheet in self._sheets
                for place, cells in islice(_sheet_rows(sheet), HEADER_SEARCH_ROWS)
                if any(cells)
            )
            best = max(candidates, key=lambda found: header_score(found[2], known), default=None)
        if best is None:
            raise InputError("The workbook is empty. Check that it is the right file.")
        self._sheet, place, header = best
        self._rows_before = 0 if columns else place
        super().__init__(columns or header)

    def rows(self, log: ReadLog) -> Iterator[Row]:
        if len(self._sheets) > 1:
            log.assume(f"Only the sheet {quoted(self._sheet.title)} is read.")
        rows = _sheet_rows(self._sheet, len(self.header))
        with _damage_reported():
            for place, cells in islice(rows, self._rows_before, None):
                check_rows(place)
                if any(cells):
                    yield place, cells


def _sheet_rows(sheet: Any, width: int | None = None) -> Iterator[Row]:
    # Some programs record a wrong size for the sheet, which would hide rows.
    sheet.reset_dimensions()
    for place, values in enumerate(sheet.iter_rows(max_col=width, values_only=True), start=1):
        yield place, [_cell(value) for value in values]


def _cell(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.6f} s"
    return "" if value is None else str(value)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except InputError:
        raise
    # openpyxl lets through whatever zipfile, zlib, the XML parser or its own code raises.
    except Exception as error:
        raise InputError(
            "The file is a zip archive, but not a sound .xlsx workbook. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from error
