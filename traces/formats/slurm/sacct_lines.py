"""Rows of `sacct -P`, which quotes nothing: free text may hold the delimiter or a line break."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.tables.base_table import BATCH_ROWS, Batch, Row, Table
from queuetune.traces.tables.text_table import MISSHAPEN, TextTable

_Line = tuple[int, str]

_FREE_TEXT = (
    "constraints submitline workdir comment admincomment systemcomment extra stdout stderr "
    "container licenses jobname"
)
_TIME = re.compile(r".*\d.*|unknown|none|", re.IGNORECASE)
_LENGTH = re.compile(r"[\d:.-]*|unlimited|partition_limit|invalid", re.IGNORECASE)
_SHAPES = {
    "jobid": re.compile(r"\d\S*"),
    "jobidraw": re.compile(r"\d\S*"),
    "state": re.compile(r"[A-Z_]+( by \S+)?"),
    "exitcode": re.compile(r"\d+:\d+|"),
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("elapsed", "elapsedraw", "timelimit", "timelimitraw", "nnodes"), _LENGTH),
    **dict.fromkeys(("alloctres", "reqtres"), re.compile(r"\w[^=,]*=[^=,]*(,[^=,]+=[^=,]*)*|")),
}
_MOST_REPAIRS_TRIED = 100
_MOST_LINES_JOINED = 200


def as_sacct_wrote(table: Table) -> Table:
    """The same table with sacct's rules, unless a spreadsheet has saved it with quotes."""
    if not isinstance(table, TextTable) or not table.dialect.delimiter:
        return table
    delimiter = re.escape(table.dialect.delimiter)
    quoted_figure = rf'(^|{delimiter}) ?"(JobID"|\d[^"\n]*"{delimiter}|\w+=\d[^"\n]*")'
    if re.search(quoted_figure, table.content.head, re.MULTILINE):
        return table
    return _UnquotedTable(table)


class _UnquotedTable(TextTable):
    def __init__(self, table: TextTable) -> None:
        super().__init__(table.content, table.header, table.dialect, table.lines_before)
        self._delimiter = table.dialect.delimiter or "|"
        free = _FREE_TEXT.split()
        # Two lists of resources side by side could be cut anywhere, so only one is mended.
        if self._delimiter == "," and not self.has("reqtres"):
            free += ["alloctres", "nodelist"]
        self._free = [self.keys.index(name) for name in free if name in self.keys]
        self._shapes = [(at, _SHAPES[name]) for at, name in enumerate(self.keys) if name in _SHAPES]

    def batches(self, indices: Sequence[int], log: ReadLog) -> Iterator[Batch]:
        """Arrow splits each block of lines, unless one of them needs mending."""
        width, count = len(self.header), 0
        for block in self._blocks():
            lines = pa.array([line for _, line in block], pa.large_string())
            split = pc.split_pattern(lines, self._delimiter)
            if (np.diff(split.offsets) == width).all():
                places = np.arange(len(block)) + block[0][0]
                columns = [
                    split.values.take(np.arange(at, len(split.values), width)) for at in indices
                ]
                batch = Batch(places, columns, (block[-1][0], split[-1].as_py()))
            else:
                batch = Batch.of(list(self._rows(block, log)), indices)
            count += len(batch.places)
            yield batch
        self.check_shape(count, log)

    def _blocks(self) -> Iterator[list[_Line]]:
        """Each block but the first starts with a whole record, so none is cut in two."""
        lines = self.lines()
        block = list(islice(lines, BATCH_ROWS))
        while block:
            following = []
            for line in islice(lines, BATCH_ROWS):
                if line[1].count(self._delimiter) == len(self.header) - 1:
                    following = [line]
                    break
                block.append(line)
            yield block
            block = following + list(islice(lines, BATCH_ROWS))

    def _rows(self, block: list[_Line], log: ReadLog) -> Iterator[Row]:
        for place, lines in self._records(block):
            if len(lines) == 1 and len(lines[0]) == len(self.header):
                yield place, lines[0]
            elif row := self._mended(place, lines, log):
                yield place, row

    def _records(self, block: list[_Line]) -> Iterator[tuple[int, list[list[str]]]]:
        """The split lines of each record, at the place of the first."""
        width, delimiter = len(self.header), self._delimiter
        lines: list[list[str]] = []
        first = fields = 0
        for place, line in block:
            cells = line.rstrip("\n").split(delimiter)
            if len(cells) < width or fields < width:
                if not line.strip() or line.startswith("```"):
                    continue
                if 0 < len(lines) < _MOST_LINES_JOINED and self._continues(fields, cells):
                    lines.append(cells)
                    fields += len(cells) - 1
                    continue
            if lines:
                yield first, lines
            first, lines, fields = place, [cells], len(cells)
        if lines:
            yield first, lines

    def _continues(self, fields_so_far: int, cells: list[str]) -> bool:
        width, first_free = len(self.header), min(self._free, default=len(self.header))
        if fields_so_far <= first_free:
            return False
        if fields_so_far < width:
            return len(cells) < width or not self._looks_right(cells)
        leading = [(at, shape) for at, shape in self._shapes if at < min(first_free, len(cells))]
        if not leading:
            return len(cells) < width / 2
        return not all(shape.fullmatch(cells[at][:500]) for at, shape in leading)

    def _mended(self, place: int, lines: list[list[str]], log: ReadLog) -> list[str] | None:
        text = "\n".join(map(self._delimiter.join, lines))
        if row := self._repaired(text.split(self._delimiter), log):
            return row
        # What followed a whole record may be a stray line, and not the rest of its text.
        row = self._repaired(lines[0], log) if len(lines) > 1 else None
        log.skip(MISSHAPEN, [place + 1 if row else place])
        return row

    def _repaired(self, cells: list[str], log: ReadLog) -> list[str] | None:
        """Give the surplus fields to free-text columns, so that the others look as they should."""
        surplus = len(cells) - len(self.header)
        if surplus <= 0:
            return cells if not surplus and self._looks_right(cells) else None
        plans = [{column: surplus} for column in self._free]
        if surplus < 10:
            shared = combinations_with_replacement(self._free, surplus)
            plans += map(Counter, islice(shared, _MOST_REPAIRS_TRIED))
        fallback = None
        for plan in plans:
            row = list(cells)
            for column, extra in sorted(plan.items()):
                pieces = slice(column, column + extra + 1)
                row[pieces] = [self._delimiter.join(row[pieces])]
            if self._looks_right(row):
                log.assume(f"A surplus {self._delimiter} is part of a name or other free text.")
                # Text that starts or ends with the delimiter has more likely eaten an empty field.
                if all(row[column] == row[column].strip(self._delimiter) for column in plan):
                    return row
                fallback = fallback or row
        return fallback

    def _looks_right(self, row: list[str]) -> bool:
        if any("\n" in cell for column, cell in enumerate(row) if column not in self._free):
            return False
        return all(shape.fullmatch(row[column].strip()[:500]) for column, shape in self._shapes)
