"""The records of a JSON file, one at a time, however large the file."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.traces.cells.dates import parse_date
from queuetune.traces.cells.labels import clean_text, label_key
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.content import Content
from queuetune.traces.files.input_limits import MAX_RECORD_BYTES, MAX_TEXT, check_bytes, check_rows

_LIST_KEYS = ("items", "jobs", "tasks", "data", "records", "RECORDS", "rows", "results")
_BETWEEN_VALUES = re.compile(r"(?:[\s,:\ufeff]+|(?:```|//|#).*)*+")
# NaN is not JSON, but is what Python writes for a missing number.
_DECODER = json.JSONDecoder(
    strict=False, parse_constant={"Infinity": math.inf, "-Infinity": -math.inf}.get
)
_READ_AHEAD = 2**16


@dataclass(frozen=True, slots=True)
class Node:
    """A part of a record. What is absent reads as empty; what has the wrong type is refused."""

    value: Any
    place: int
    name: str = "the record"
    noun: str = "record"

    def __getitem__(self, name: str) -> "Node":
        return Node(self._as(dict, "an object").get(name), self.place, name, self.noun)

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

    def word(self) -> str:
        """A keyword, in lower case however it was typed."""
        return label_key(self.text())

    def is_word(self, *words: str) -> bool:
        return self.word() in map(str.lower, words)

    def number(self, default: float = math.nan, low: float = 0) -> float:
        if self.value is None:
            return default
        try:
            number = float(self.text())
        except ValueError:
            self.refuse("a number")
        return number if low <= number <= 1e18 else self.refuse(f"a number from {low:g} to 1e18")

    def number_if_any(self) -> float:
        """For a field that jobs can be replayed without."""
        try:
            return self.number()
        except InputError:
            return math.nan

    def instant(self, per_second: int = 1) -> float:
        """From a date, or from a count since 1970 in which 0 means `not yet`."""
        text = fold(self.text())
        if isinstance(self.value, int | float) or text.isdecimal():
            return self.number() / per_second or math.nan
        try:
            return math.nan if text in MISSING else parse_date(text)
        except ValueError:
            self.refuse("a date such as 2025-01-31T09:00:00Z")

    def refuse(self, expected: str) -> NoReturn:
        # A list or an object is not shown: it may hold environment values.
        shown = "" if isinstance(self.value, dict | list) else f", not {quoted(str(self.value))}"
        raise InputError(
            f"{self.noun.capitalize()} {self.place}: {self.name[:MAX_TEXT]} must be "
            f"{expected}{shown}. Mend or remove that {self.noun}."
        )

    def _as(self, kind: type, expected: str) -> Any:
        if self.value is None:
            return kind()
        return self.value if isinstance(self.value, kind) else self.refuse(expected)


class JsonRecords:
    """An array, the list in a wrapper such as `items`, or JSON Lines. Files may be joined.

    It steps into the outer brackets, so that the json module never holds more than a record.
    Streaming libraries are no substitute: they refuse NaN, comments or escaped bytes, which exports
    do hold.
    """

    def __init__(self, content: Content) -> None:
        self._content = content

    def __iter__(self) -> Iterator[Node]:
        """One pass at a time, during which `lists_closed` tells which list a record is in."""
        self._text = ""
        self.lists_closed = self._lines_before = self._at = 0
        with self._content.text() as self._file:
            for place, record in enumerate(self._records(), start=1):
                check_rows(place)
                yield Node(record, place)

    def _records(self) -> Iterator[Any]:
        wrapped = True
        while mark := self._next_mark():
            if mark == "[":
                yield from (self._value() for _ in self._until("]"))
            elif mark == "{" and wrapped:
                record, wrapped = {}, False
                for name in (str(self._value()) for _ in self._until("}")):
                    if name in _LIST_KEYS and self._next_mark() == "[" and not wrapped:
                        wrapped = True
                        yield from (self._value() for _ in self._until("]"))
                    elif name == "Jobs" and self._next_mark() == "{":
                        # PBS lists jobs by id.
                        wrapped = True
                        yield from (
                            {"id": self._value(), "job": self._value()} for _ in self._until("}")
                        )
                    else:
                        record[name] = self._value()
                yield from [] if wrapped else [record]
            else:
                yield self._value()

    def _until(self, closing: str) -> Iterator[None]:
        self._at += 1
        while self._next_mark() != closing:
            yield
        self._at += 1
        self.lists_closed += closing == "]"

    def _next_mark(self) -> str:
        while True:
            self._at = _BETWEEN_VALUES.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at >= _READ_AHEAD or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        self._next_mark()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                at, cause = (
                    error.pos,
                    error.msg.removesuffix(" at").removesuffix(" starting").lower(),
                )
                ran_out = at > len(self._text) - 10 or cause.startswith("unterminated")
                if ran_out and self._read_more():
                    continue
            except ValueError:
                at, cause = self._at, "a number is too long"
            line = self._lines_before + self._text.count("\n", 0, at) + 1
            raise InputError(
                f"The file is cut off or is not valid JSON (line {line}: {cause}). Export it again."
            )

    def _read_more(self) -> bool:
        left = len(self._text) - self._at
        check_bytes(left, MAX_RECORD_BYTES, "One JSON record")
        if more := self._file.read(max(min(left, MAX_RECORD_BYTES + 1 - left), 16 * _READ_AHEAD)):
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
