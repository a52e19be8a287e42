"""Tables in text: separated by any delimiter, by spaces, or in fixed widths."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from queuetune.base.errors import InputError
from queuetune.traces.cells.labels import COLOUR_CODES
from queuetune.traces.files.content import Content
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.tables.base_table import (
    HEADER_SEARCH_ROWS,
    MISSHAPEN,
    Row,
    RowTable,
    header_score,
)

_csv_reader = partial(csv.reader, skipinitialspace=True)
_DELIMITERS = (",", ";", "\t", "|")
_RULE = re.compile(r"\s*-+( +-+)+\s*")
_REMARK = re.compile(r"\s*(#|```|[-+=|: ]+$|\(\d+ rows?\))")


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None = None
    """None for runs of spaces, or for fixed widths."""
    spans: tuple[tuple[int, int], ...] = ()

    def split(self, line: str) -> list[str]:
        if self.spans:
            line = COLOUR_CODES.sub("", line)
            # Scripts often put sacct's header above rows that they separate in their own way.
            if len(cells := line.rstrip("\n").split("\t")) == len(self.spans):
                return cells
            line = line.expandtabs()
            if any(line[end : end + 1].strip() for _, end in self.spans[:-1]):
                return line.split()
            return [line[start:end].strip() for start, end in self.spans]
        if self.delimiter in _DELIMITERS and '"' in line:
            return next(_csv_reader([line[: csv.field_size_limit()]], delimiter=self.delimiter))
        return line.rstrip("\n").split(self.delimiter)


class TextTable(RowTable):
    def __init__(
        self, content: Content, header: Sequence[str], dialect: Dialect, lines_before: int
    ) -> None:
        super().__init__(header)
        self.content = content
        self.dialect = dialect
        self.lines_before = lines_before
        # Such locales never separate fields with commas.
        self.may_group_with_points = dialect.delimiter not in (",", None)

    def lines(self) -> Iterator[tuple[int, str]]:
        with self.content.text() as text:
            yield from islice(enumerate(text, start=1), self.lines_before, None)

    def rows(self, log: ReadLog) -> Iterator[Row]:
        width = len(self.header)
        named = max((index + 1 for index, name in enumerate(self.header) if name), default=0)
        for place, cells in self.split_lines():
            if len(cells) != width:
                if not "".join(cells).strip("\x00\x1a \t") or _REMARK.match(" ".join(cells)):
                    continue
                if len(cells) < named or "".join(cells[width:]).strip():
                    log.skip(MISSHAPEN, [place])
                    continue
                cells = [*cells[:width], *[""] * (width - len(cells))]
            yield place, cells

    def split_lines(self) -> Iterator[Row]:
        if self.dialect.delimiter in _DELIMITERS:
            return self._split_quoted(self.dialect.delimiter)
        split = self.dialect.split
        return ((place, split(line)) for place, line in self.lines() if not _RULE.fullmatch(line))

    def _split_quoted(self, delimiter: str) -> Iterator[Row]:
        reader = _csv_reader((line for _, line in self.lines()), delimiter=delimiter)
        place = self.lines_before + 1
        try:
            for cells in reader:
                following = self.lines_before + reader.line_num + 1
                if following > place + 1 and any(map(self._holds_a_row, cells)):
                    raise csv.Error
                yield place, cells
                place = following
        except csv.Error:
            raise InputError(
                f"Line {place} opens a quote that does not close, or has a field of more than "
                f"{csv.field_size_limit():,} characters. Mend or remove that line."
            ) from None

    def _holds_a_row(self, cell: str) -> bool:
        separators = len(self.header) - 1
        later_lines = cell.split("\n")[1:]
        return any(line.count(self.dialect.delimiter or "") == separators for line in later_lines)


def find_text_table(content: Content, known: set[str], columns: Sequence[str]) -> TextTable:
    """The header is the line with the most known names, so titles above it do no harm."""
    lines = content.head.split("\n")[:HEADER_SEARCH_ROWS]
    if columns:
        return _with_given_header(content, lines, list(columns))
    candidates = (
        (number, dialect, dialect.split(line))
        for number, line in enumerate(lines)
        for dialect in _dialects(line, "".join(lines[number + 1 : number + 2]))
    )

    def merit(candidate: tuple[int, Dialect, list[str]]) -> tuple[int, bool]:
        _, dialect, cells = candidate
        score = header_score(cells, known)
        if dialect == Dialect():
            # A title in plain words may mention jobs, users or time.
            return (score if 2 * score > len(cells) and score > 2 else 0), False
        return (score if score > 1 else 0), len(cells) > 2

    number, dialect, header = max(candidates, key=merit)
    return TextTable(content, header, dialect, number + 1)


def _dialects(line: str, next_line: str) -> list[Dialect]:
    if _RULE.fullmatch(next_line):
        return [Dialect(spans=tuple(dashes.span() for dashes in re.finditer("-+", next_line)))]
    # sacct takes any text as its delimiter, such as |#.
    runs = Counter(re.findall(r"[|#@^~!$&*;]+", line))
    unusual = [run for run, count in runs.most_common(1) if count > 1]
    usual = sorted((mark for mark in _DELIMITERS if mark in line), key=line.count, reverse=True)
    return [*map(Dialect, unusual + usual), Dialect()]


def _with_given_header(content: Content, lines: list[str], header: list[str]) -> TextTable:
    def fitting(dialect: Dialect) -> list[list[str]]:
        rows = map(dialect.split, lines)
        return [row for row in rows if len(row) >= len(header) and row[len(header) :] in ([], [""])]

    first = max(lines[:10], key=len)
    dialect = max(_dialects(first, ""), key=lambda dialect: len(fitting(dialect)))
    rows = fitting(dialect)
    if not rows:
        fields = len(_dialects(first, "")[0].split(first))
        raise InputError(
            f"--columns names {len(header)} columns, but the file's lines have {fields} fields. "
            "Name every column, in order."
        )
    # `sacct -p` ends each line with the delimiter.
    return TextTable(content, header + [""] * (min(map(len, rows)) - len(header)), dialect, 0)
