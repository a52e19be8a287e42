"""The columns of a table, under the names of the fields that they hold."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError
from queuetune.base.words import listed, quoted
from queuetune.traces.cells.column import Column
from queuetune.traces.cells.column_names import (
    COLUMNS,
    DESCRIPTIVE_FIELDS,
    LENGTH_FIELDS,
    MEMORY_FIELDS,
    TIME_FIELDS,
    Vocabulary,
    key,
    split_unit,
    units_of,
)
from queuetune.traces.cells.conventions import Spelling
from queuetune.traces.cells.labels import clean_text, other_spellings, respelled
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.tables.base_table import Table
from queuetune.traces.tables.document import Document

_NO_TEXT = np.array("", dtype=object)


class Fields:
    """Matches names at once, and reads the rows on first use. An absent field is all unknown."""

    def __init__(
        self, document: Document, vocabulary: Vocabulary, table: Table | None = None
    ) -> None:
        """`table` is for a format that splits the document's lines in its own way."""
        self._table = table = table or document.table
        self.options, self.log = options, log = document.options, document.log
        log.noun = table.noun
        log.header = tuple(clean_text(name) for name in table.header if name)
        self.mapped = options.mapped()
        self._found: dict[str, tuple[int, str | None]] = {}
        for field, (column, unit) in self.mapped.items():
            if column:
                index = self._index_of(column)
                self._found[field] = (
                    index,
                    unit or split_unit(table.header[index], units_of(field))[1],
                )
        for field, words in vocabulary.items():
            if field not in self.mapped and (found := self._search(field, words)):
                self._found[field] = found
        log.columns = {name: clean_text(table.header[at]) for name, (at, _) in self._found.items()}

    def __contains__(self, field: str) -> bool:
        return field in self._found

    def __getitem__(self, field: str) -> Column:
        return self._columns[field]

    @property
    def places(self) -> Ints:
        return next(iter(self._columns.values())).places

    def skip(self, reason: str, rows: Flags) -> None:
        self.log.skip(reason, self.places[rows])
        if rows.any():
            for field, column in self._columns.items():
                self._columns[field] = column.take(~rows)

    def strip(self, field: str, pattern: str) -> None:
        """Take what matches an RE2 pattern out of the cells."""
        if field in self:
            cells = pc.replace_substring_regex(self[field].cells, pattern, "")
            self._columns[field] = replace(self[field], cells=cells)

    def read(self, field: str) -> NDArray[Any]:
        """As its row in the table of a job's fields says."""
        row = COLUMNS[field]
        match row.kind:
            case "text":
                return self.labels(field)
            case "instant":
                return self.instants(field)
            case "length":
                return self.durations(field)
            case "memory":
                return self._memory(field)
        return self.optional_numbers(field) if row.descriptive else self.numbers(field)

    def numbers(self, field: str) -> Floats:
        return self._spelling.numbers(self[field]) if field in self else self._unknown()

    def optional_numbers(self, field: str) -> Floats:
        """A column that holds anything else, such as the names of nodes, is left unread."""
        try:
            return self.numbers(field)
        except InputError as error:
            if field in self.mapped:
                raise
            if self.matches(field, r"^[\d.]+$").any():
                self.log.warn(f"{error} Until then, that column is left unread.")
            self.log.columns.pop(field, None)
            return self._unknown()

    def rewritten(self, field: str, rewrite: Callable[[str], str]) -> Texts:
        if field not in self:
            return self.texts(field)
        return self[field].mapped(
            lambda cell: "" if fold(cell) in MISSING else rewrite(clean_text(cell))
        )

    def unread_with(self, name_pattern: str, cell_pattern: str) -> list[str]:
        """The columns that no field reads, whose name and some cell of which match."""
        taken = {index for index, _ in self._found.values()}
        keys = enumerate(self._table.keys)
        indices = [at for at, name in keys if at not in taken and re.search(name_pattern, name)]
        columns = self._table.load(indices, ReadLog()) if indices else []
        return [column.name for column in columns if column.matches(cell_pattern).any()]

    def durations(self, field: str, pair_unit: float | None = None) -> Floats:
        if field not in self:
            return self._unknown()
        return self._spelling.durations(self[field], field, pair_unit)

    def instants(self, field: str, *, dated: bool = False) -> Floats:
        if field not in self:
            return self._unknown()
        column = self[field]
        if column.unit is None and "submit_time" in self:
            column = replace(column, unit=self["submit_time"].unit)
        return self._spelling.instants(column, field, dated=dated)

    def texts(self, field: str) -> Texts:
        return self[field].texts() if field in self else np.broadcast_to(_NO_TEXT, len(self.places))

    def ids(self) -> Texts:
        """Without the `.0` that they gain from a trip through floating point."""
        if "job_id" in self and self.matches("job_id", r"^\d+\.0$").all():
            return self.rewritten("job_id", lambda text: text.removesuffix(".0"))
        return self.texts("job_id")

    def labels(self, field: str) -> Texts:
        """Texts that stand for groups, with one spelling for each."""
        texts = self.texts(field)
        if field not in self:
            return texts
        changes = other_spellings(texts)
        for other, usual in islice(changes.items(), 3):
            self.log.assume(f"The {field} {quoted(other)} is {quoted(usual)}.")
        return respelled(texts, changes)

    def matches(self, field: str, pattern: str) -> Flags:
        return self[field].matches(pattern) if field in self else np.zeros(len(self.places), bool)

    def _memory(self, field: str) -> Floats:
        """Its own cells may settle its decimal mark, but never that of the other columns."""
        if field not in self:
            return self._unknown()
        columns = [*self._spelling.columns, self[field]]
        return replace(self._spelling, columns=columns).memory(self[field])

    def _unknown(self) -> Floats:
        return np.broadcast_to(np.nan, len(self.places))

    def _index_of(self, name: str) -> int:
        header, keys = self._table.header, self._table.keys
        if name in header:
            return header.index(name)
        if key(name) in keys:
            return keys.index(key(name))
        raise InputError(f"--map names {quoted(name)}, but the columns are {listed(header)}.")

    def _search(self, field: str, words: str) -> tuple[int, str | None] | None:
        taken = {index for index, _ in self._found.values()}
        names: list[tuple[int, tuple[str, str | None]]]
        names = [(index, (name, None)) for index, name in enumerate(self._table.keys)]
        if field in TIME_FIELDS + LENGTH_FIELDS + MEMORY_FIELDS:
            names += enumerate(split_unit(name, units_of(field)) for name in self._table.header)
        for word in words.split():
            wanted, _, usual_unit = word.partition(":")
            for index, (name, unit) in names:
                if name == wanted and index not in taken:
                    return index, unit or usual_unit or None
        return None

    @cached_property
    def _columns(self) -> dict[str, Column]:
        keys = self._table.keys
        wanted = {keys[index] for index, _ in self._found.values()}
        indices = [index for index, name in enumerate(keys) if name in wanted]
        loaded = dict(zip(indices, self._table.load(indices, self.log), strict=True))
        columns = {}
        for field, (index, unit) in self._found.items():
            column = loaded[index]
            twins = (twin for other, twin in loaded.items() if keys[other] == keys[index])
            settled = field in self.mapped or field in DESCRIPTIVE_FIELDS
            if not settled and not all(twin.cells == column.cells for twin in twins):
                raise InputError(
                    f"Two different columns are named {quoted(column.name)}. Rename or remove one."
                )
            columns[field] = replace(column, unit=unit or column.unit)
        return columns

    @cached_property
    def _spelling(self) -> Spelling:
        numeric = {name for name, x in COLUMNS.items() if x.kind != "text" and not x.descriptive}
        return Spelling(
            [column for field, column in self._columns.items() if field in numeric],
            self.log,
            decimal=self.options.decimal,
            date_order=self.options.date_order,
            may_group_with_points=self._table.may_group_with_points,
        )
