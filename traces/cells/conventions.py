"""Columns to numbers. What one cell leaves open, the rest of the table may settle."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from queuetune.base.arrays import Floats
from queuetune.base.durations import (
    NUMBER,
    UNIT_NAMES,
    UNITS,
    AmbiguousPairError,
    NotADurationError,
    parse_duration,
)
from queuetune.traces.cells.column import Column
from queuetune.traces.cells.column_names import TIME_FIELDS
from queuetune.traces.cells.dates import parse_date, possible_orders
from queuetune.traces.cells.memory import MEMORY_UNITS, parse_memory
from queuetune.traces.cells.numbers import (
    EITHER_MARK,
    parse_number,
    possible_marks,
)
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.names import DateOrder, DecimalMark

_Choice = TypeVar("_Choice")
_NO_LIMIT = re.compile(r"unlimited|inf(inite|inity)?|∞|partition_l.*|no limit")
_SERIAL_2000, _SERIAL_2050, _SERIAL_1970 = 36526, 54789, 25569
_EPOCH_UNITS = ((1e17, "nanoseconds"), (1e14, "microseconds"), (1e11, "milliseconds"))
_HAS_A_DATE = r"\d[-/.年] ?\d\d?[-/.月] ?\d|^\d{8}t|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAMP = r"20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d([0-5]\d)?"
_WHICH_MARK = (
    "may have a decimal mark or grouped thousands. "
    "Name the decimal mark with --decimal point or --decimal comma."
)
_WHICH_ORDER = (
    "may have the day or the month first, and the other dates do not settle it. "
    "Say which with --date-order dmy or --date-order mdy."
)


@dataclass
class Spelling:
    """How one table writes its numbers and dates."""

    columns: Sequence[Column]
    log: ReadLog
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    may_group_with_points: bool = False

    def numbers(self, column: Column) -> Floats:
        plain = self._plain(column)
        if plain is not None:
            return plain
        return column.convert(
            lambda text: self._number(re.sub(r"^gpu:([a-z]\w*:)?| ?(gpus?|[x×])$", "", text))
        )

    def memory(self, column: Column) -> Floats:
        """MiB. Jobs can be replayed without it, so an unreadable cell is only warned of."""
        unit, faults = MEMORY_UNITS.get(column.unit or "m", 1.0), []
        plain = self._plain(column)
        if plain is not None:
            return plain * unit

        def parse(text: str) -> float:
            try:
                # Some versions of Slurm write 0? for a job that asked for none.
                return parse_memory(text.removesuffix("?"), self._number, unit)
            except ValueError as error:
                faults.append(str(error))
                return -math.inf

        amounts = column.convert(parse)
        if faults and (amounts > 0).any():
            error = column.error(np.isneginf(amounts), faults[0])
            self.log.warn(f"{error} Until then, such a job's memory is unknown.")
        return np.where(amounts > 0, amounts, np.nan)

    def durations(self, column: Column, field: str, pair_unit: float | None = None) -> Floats:
        """Seconds. `pair_unit` is what the 12 of 12:30 counts, unless the column says."""
        unit = UNITS.get(column.unit or "s", 1.0)
        if column.matches(r"^[\d.,]+$").any():
            self.log.units[field] = UNIT_NAMES[unit]
        plain = self._plain(column)
        if plain is not None:
            return plain * unit

        def parse(text: str) -> float:
            if _NO_LIMIT.fullmatch(text):
                return math.inf
            try:
                return parse_duration(text, self._number, unit, unit if unit >= 60 else pair_unit)
            except AmbiguousPairError:
                raise ValueError(
                    "may be hours and minutes, or minutes and seconds. Say which with "
                    f"--map '{field}={column.name}:h' or --map '{field}={column.name}:min'."
                ) from None
            except NotADurationError:
                if field in TIME_FIELDS:
                    raise ValueError("is neither a whole date nor a number of seconds") from None
                raise

        return column.convert(parse)

    def instants(self, column: Column, field: str, *, dated: bool = False) -> Floats:
        """Seconds. `dated` says that numbers are calendar times, never the trace's own clock."""
        for zone in (None, "UTC"):
            microseconds = column.cast(pa.timestamp("us", zone), pa.int64())
            if microseconds is not None:
                return microseconds / 1e6
        # One kind a column: a stray number among dates would land in 1970.
        if column.matches(_HAS_A_DATE).any():
            zoned = column.matches(r":\d\d(\.\d+)? ?(z|utc|gmt|[-+]\d)")
            if zoned.any() and (column.matches(":") & ~zoned).any():
                self.log.assume("Some times have a zone; those with no zone are in UTC.")
            return column.convert(lambda text: math.nan if text == "0" else self._date(text))
        if column.matches(f"^{_STAMP}$").any() and not column.unit:
            return column.convert(lambda text: self._date(f"{text[:8]}t{text[8:]}"))
        if column.matches(r"^\d\d?:\d\d:\d\d$").any() and not column.unit:
            raise column.error(
                column.matches(":"),
                "has no date. Export whole dates or, if it counts from the start of the trace, "
                f"add --map '{field}={column.name}:s'.",
            )
        numbers = self.durations(column, field)
        return self._on_clock(numbers, column, field, dated)

    def _on_clock(self, numbers: Floats, column: Column, field: str, dated: bool) -> Floats:
        known = numbers[numbers > 0]
        if not len(known) or column.unit not in (None, "serial"):
            return numbers
        serial = known.min() >= _SERIAL_2000 and known.max() <= _SERIAL_2050
        if column.unit == "serial" or (serial and dated):
            self.log.assume("Times are spreadsheet serial dates.")
            self.log.units[field] = "spreadsheet dates"
            return np.round((numbers - _SERIAL_1970) * 86400, 3)
        if serial and field == "submit_time" and not (numbers <= 0).any():
            remedy = f"--map '{field}={column.name}:serial'"
            if (known % 1).any():
                raise column.error(
                    numbers > 0,
                    f"may be a spreadsheet's date or a count of seconds. Say which with {remedy} "
                    f"or --map '{field}={column.name}:s'.",
                )
            self.log.assume(f"{column.name} is in seconds; for spreadsheet dates add {remedy}.")
        for least, unit in _EPOCH_UNITS:
            if least <= known.min() < 100 * least:
                self.log.assume(f"Times are {unit} since 1970.")
                self.log.units[field] = unit
                return numbers / round(1 / UNITS[unit])
        return numbers

    def _plain(self, column: Column) -> Floats | None:
        numbers = column.cast(pa.float64())
        if numbers is None or not column.matches(f"^{EITHER_MARK}$").any():
            return numbers
        return numbers if self._decimal == "point" else None

    def _number(self, text: str) -> float:
        return parse_number(text, lambda: self._decimal or _ask(_WHICH_MARK))

    def _date(self, text: str) -> float:
        return parse_date(text, lambda: self._order or _ask(_WHICH_ORDER))

    @cached_property
    def _decimal(self) -> DecimalMark | None:
        if self.decimal:
            return self.decimal
        if not self.may_group_with_points and not any(
            column.matches(r"^[^:]*\d,\d[^:]*$|^\d+(\.\d{3}){2}$").any() for column in self.columns
        ):
            return "point"
        numbers = (
            found[0]
            for text in self._distinct(r"^[^:]*[.,][^:]*$")
            if (found := re.match(NUMBER, text))
        )
        return _settled(numbers, possible_marks)

    @cached_property
    def _order(self) -> DateOrder | None:
        order = self.date_order or _settled(self._distinct(r"\d[-/.]\d"), possible_orders)
        if order and not self.date_order:
            self.log.assume(f"Dates have the {'day' if order == 'dmy' else 'month'} first.")
        return order

    def _distinct(self, pattern: str) -> Iterable[str]:
        return (text for column in self.columns for text in column.distinct(pattern))


def _settled(texts: Iterable[str], readings: Callable[[str], list[_Choice]]) -> _Choice | None:
    """The one reading that some text needs and no text rules out."""
    needed = {options[0] for options in map(readings, texts) if len(options) == 1}
    return needed.pop() if len(needed) == 1 else None


def _ask(question: str) -> NoReturn:
    raise ValueError(question)
