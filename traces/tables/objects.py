"""JSON records as a table. A nested value's column is named like `resources.gpus`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from queuetune.traces.cells.column_names import COMMON, key
from queuetune.traces.files.input_limits import MAX_COLUMNS, check_columns
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.tables.base_table import Row, RowTable
from queuetune.traces.tables.json_records import JsonRecords, Node

_LISTS_OF_IDS = COMMON["after"].split()


class ObjectTable(RowTable):
    noun = "record"

    def __init__(self, records: JsonRecords) -> None:
        self._records = records
        self._key = lru_cache(maxsize=MAX_COLUMNS)(key)
        names: dict[str, str] = {}
        # Any record may be the first to have a key.
        for record in records:
            for name, _ in _leaves(record):
                names.setdefault(self._key(name), name)
            check_columns(len(names))
        super().__init__(list(names.values()))

    def rows(self, log: ReadLog) -> Iterator[Row]:
        for record in self._records:
            values = {self._key(name): value for name, value in _leaves(record)}
            yield record.place, [_cell(name, values.get(name)) for name in self.keys]


def _leaves(node: Node, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name in node.names():
        value = node.value[name]
        if isinstance(value, dict):
            yield from _leaves(node[name], f"{prefix}{name[:100]}.")
        else:
            yield prefix + name, value


def _cell(name: str, value: Any) -> str:
    if isinstance(value, list):
        value = ";".join(map(str, value)) if name in _LISTS_OF_IDS else "(a list)"
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()
