"""The records of a JSON file, one at a time, however large the file."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NoReturn, TextIO

import ijson
import numpy as np

from queuetune.base.errors import InputError, LimitError
from queuetune.traces.cells.dates import parse_date
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.content import Content
from queuetune.traces.files.input_limits import (
    MAX_DIGITS,
    MAX_RECORD_BYTES,
    MAX_TEXT,
    check_bytes,
    check_nesting,
    check_rows,
)
from queuetune.traces.files.read_log import quoted

_LIST_KEYS = ("items", "jobs", "tasks", "data", "records", "rows", "results")
# Not JSON, but what Python's json module writes for a missing number.
_BARE_NAN = re.compile(r"NaN(?=[,}\]\n]|$)")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


@dataclass(frozen=True, slots=True)
class Node:
    """A part of a record. What is absent reads as empty; what has the wrong type is refused."""

    value: Any
    place: int
    name: str = "the record"

    def __getitem__(self, name: str) -> "Node":
        return Node(self._as(dict, "an object").get(name), self.place, name)

    def __bool__(self) -> bool:
        return bool(self.value)

    def each(self) -> list["Node"]:
        return [Node(value, self.place, self.name) for value in self._as(list, "a list")]

    def names(self) -> list[str]:
        return list(self._as(dict, "an object"))

    def text(self) -> str:
        if isinstance(self.value, dict | list):
            self.refuse("text")
        return "" if self.value is None else clean_text(str(self.value))

    def number(self, default: float = math.nan) -> float:
        """Never negative."""
        if self.value is None:
            return default
        try:
            number = float(self.text())
        except ValueError:
            self.refuse("a number")
        return number if 0 <= number <= 1e18 else self.refuse("a number from 0 to 1e18")

    def instant(self, per_second: int = 1) -> float:
        """From a date, or from a count since 1970 in which 0 means `not yet`."""
        text = fold(self.text())
        if isinstance(self.value, int | Decimal) or text.isdecimal():
            return self.number() / per_second or math.nan
        try:
            return math.nan if text in MISSING else parse_date(text)
        except ValueError:
            self.refuse("a date such as 2025-01-31T09:00:00Z")

    def refuse(self, expected: str) -> NoReturn:
        # A list or an object is not shown: it may hold environment values.
        shown = "" if isinstance(self.value, dict | list) else f", not {quoted(str(self.value))}"
        raise InputError(
            f"Record {self.place}: {self.name[:MAX_TEXT]} must be {expected}{shown}. "
            "Mend or remove that record."
        )

    def _as(self, kind: type, expected: str) -> Any:
        if self.value is None:
            return kind()
        return self.value if isinstance(self.value, kind) else self.refuse(expected)


class JsonRecords:
    """An array, the list in a wrapper such as `items`, or JSON Lines. Files may be joined."""

    def __init__(self, content: Content) -> None:
        self._content = content
        with self._feed() as feed:
            self._prefix = _records_prefix(ijson.parse(feed, multiple_values=True))

    def __iter__(self) -> Iterator[Node]:
        with self._feed() as feed:
            records = ijson.items(feed, self._prefix, multiple_values=True)
            for place, record in enumerate(records, start=1):
                check_rows(place)
                feed.since_record = 0
                yield Node(record, place)

    @cached_property
    def first(self) -> Node:
        for record in self:
            return record
        raise InputError(
            "The file lists no jobs. Export a longer period, for all users or namespaces."
        )

    def has(self, *names: str) -> bool:
        return set(names) <= set(self.first.names())

    @contextmanager
    def _feed(self) -> Iterator["_Feed"]:
        try:
            with self._content.text() as text:
                preamble = text.read(len(self._content.preamble))
                yield _Feed(text, fenced="```" in preamble)
        except InputError:
            raise
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            # Later lines quote the file, which may hold secrets.
            cause = str(error).removeprefix("b'").replace("\\n", "\n").partition("\n")[0][:80]
            raise InputError(
                f"The file is cut off or is not valid JSON ({cause.rstrip('.')}). Export it again."
            ) from None


class _Feed:
    """UTF-8 for the parser, checked against the limits before the parser sees it."""

    def __init__(self, text: TextIO, fenced: bool) -> None:
        self._text = text
        self._fenced = fenced
        self._depth = 0
        self._in_string = False
        self._escape = b""
        self._tail = b""
        self.since_record = 0

    def read(self, size: int) -> bytes:
        text = self._text.read(size)
        if text.endswith(("N", "Na")):
            text += self._text.read(2)
        chunk = (_BARE_NAN.sub("null", text) if "NaN" in text else text).encode()
        self.since_record += len(chunk)
        check_bytes(self.since_record, MAX_RECORD_BYTES, "One JSON record")
        self._check_digits(chunk)
        self._check_depth(chunk)
        return chunk.replace(b"`", b" ") if self._fenced else chunk

    def _check_digits(self, chunk: bytes) -> None:
        # ijson 3.6 crashes the process on an integer that is too long for Python to convert.
        zeroed = self._tail + chunk.translate(_DIGITS_TO_ZERO)
        if b"0" * (MAX_DIGITS + 1) in zeroed:
            raise LimitError(
                f"The file has a number of more than {MAX_DIGITS} digits, which is the limit. "
                "Remove it."
            )
        self._tail = zeroed[-MAX_DIGITS:]

    def _check_depth(self, chunk: bytes) -> None:
        bare = (self._escape + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if bare.endswith(b"\\") else b""
        marks = np.frombuffer(bare.translate(None, _NOT_STRUCTURE), dtype=np.uint8)
        if len(marks):
            in_string = (np.cumsum(marks == ord('"')) + self._in_string) % 2 == 1
            steps = np.isin(marks, list(b"[{")).astype(int) - np.isin(marks, list(b"]}"))
            depths = self._depth + np.cumsum(steps * ~in_string)
            check_nesting(depths.max())
            self._depth, self._in_string = int(depths[-1]), bool(in_string[-1])


def _records_prefix(events: Iterator[tuple[str, str, Any]]) -> str:
    for prefix, event, _ in events:
        if event == "start_array" and prefix in ("", *_LIST_KEYS):
            return f"{prefix}.item".removeprefix(".")
        if event == "end_map" and not prefix:
            break
    return ""
