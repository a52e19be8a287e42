"""What every kind of table offers: a header, and the columns that a reader asks for."""

import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from queuetune.base.durations import UNITS
from queuetune.base.errors import InputError
from queuetune.traces.cells.column import Column
from queuetune.traces.cells.column_names import key, split_unit
from queuetune.traces.cells.memory import MEMORY_UNITS
from queuetune.traces.files.input_limits import MAX_TEXT, check_columns, check_rows
from queuetune.traces.files.read_log import ReadLog

Row = tuple[int, Sequence[str]]
"""A place in the file, and exactly one cell for each name in the header."""

MISSHAPEN = "wrong number of fields"
HEADER_SEARCH_ROWS = 100
MAX_CELL = 4 * MAX_TEXT
# Columns that are counted or added up, so that a cut would change what they say.
_LISTS = ("lostruns", "exechost", "allocslot", "gpualloc")
_BATCH_CELLS = 2**15
_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum(me)?:?", re.IGNORECASE)


class Table(ABC):
    noun = "line"
    may_group_with_points = False
    """Whether the file may come from a locale in which 1.234 is over a thousand."""

    def __init__(self, header: Sequence[str]) -> None:
        check_columns(len(header))
        self.header = [name.strip() for name in header]

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.header]

    def has(self, *keys: str) -> bool:
        return set(keys) <= set(self.keys)

    @abstractmethod
    def load(self, indices: Sequence[int], log: ReadLog) -> list[Column]:
        """Only these columns are ever kept."""


class RowTable(Table):
    """A table that is read row by row, and that a person may have edited."""

    @abstractmethod
    def rows(self, log: ReadLog) -> Iterator[Row]: ...

    def load(self, indices: Sequence[int], log: ReadLog) -> list[Column]:
        pieces: list[list[pa.Array]] = [[] for _ in indices]
        places, rows, width = array("q"), self.rows(log), len(self.header)
        last: Row = (0, [])
        while True:
            # One flat list: holding a list for each row would keep the garbage collector busy.
            batch: list[str] = []
            for place, cells in islice(rows, _BATCH_CELLS // width):
                places.append(place)
                batch += cells
                if any(cells):
                    last = place, cells
            if not batch:
                break
            check_rows(len(places))
            for piece, index in zip(pieces, indices, strict=True):
                texts = pa.array(batch[index::width], pa.large_string())
                piece.append(pc.utf8_trim_whitespace(texts))
        self._check_shape(len(places), log)
        columns = [
            Column(name, _joined(pieces.pop(0), name), np.asarray(places), self.noun)
            for name in (self.header[index] for index in indices)
        ]
        return _without_furniture(columns, last, log)

    def _check_shape(self, good_rows: int, log: ReadLog) -> None:
        """A stray or cut-off line is skipped. Many mean that the table is misunderstood."""
        bad_rows = log.skipped[MISSHAPEN]
        if bad_rows > (max(1, good_rows / 20) if good_rows else 0):
            raise InputError(
                f"Line {log.places[MISSHAPEN][0]} does not have the {len(self.header)} fields "
                f"that the column names call for ({bad_rows:,} such in all). Fill in missing "
                "fields, and quote those that hold the separator."
            )


def header_score(cells: Sequence[str], known: set[str]) -> int:
    """How many different column names among these cells are known."""
    names = {cell for cell in cells[:500] if len(cell) < 60 and not cell[:1].isdigit()}
    return len(known & {stem for name in names for stem in (key(name), split_unit(name)[0])})


def _joined(pieces: list[pa.Array], name: str) -> pa.Array:
    cells = pa.chunked_array(pieces, pa.large_string()).combine_chunks()
    pieces.clear()
    pa.default_memory_pool().release_unused()
    if key(name) not in _LISTS and (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL:
        return pc.utf8_slice_codeunits(cells, 0, MAX_CELL)
    return cells


def _without_furniture(columns: list[Column], last: Row, log: ReadLog) -> list[Column]:
    """Drop empty rows, repeated headers, units below the header and totals below the data."""
    places = columns[0].places
    empty = np.logical_and.reduce([np.asarray(pc.equal(each.cells, "")) for each in columns])
    headers = np.logical_and.reduce(
        [np.asarray(pc.ends_with(each.cells, each.name)) for each in columns]
    )
    headers &= ~empty
    log.skip("repeated header", places[headers])
    keep = ~empty & ~headers
    if keep.any() and _TOTALS.fullmatch(next(filter(None, map(str.strip, last[1])), "")):
        log.skip("totals", places[keep & (places == last[0])])
        keep &= places != last[0]
    if keep.sum() > 1:
        first = int(np.argmax(keep))
        cells = [column.cells[first].as_py().strip("()[]").lower() for column in columns]
        if not re.search(r"\d", "".join(cells)):
            log.skip("units", [places[first]])
            keep[first] = False
            columns = [
                replace(column, unit=cell) if cell in UNITS or cell in MEMORY_UNITS else column
                for column, cell in zip(columns, cells, strict=True)
            ]
    return columns if keep.all() else [column.take(keep) for column in columns]
