"""Dates and times, as seconds since 1970. A time with no zone is taken as written."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

from queuetune.simulator.model.names import FIRST_DATE, LAST_DATE
from queuetune.traces.names import DateOrder

_YEAR_LAST = re.compile(r"(?:[a-z]+[.,]? )?(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
_PAST_THE_HOUR = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
# dateutil stumbles on these, and takes GMT+2 for two hours behind Greenwich.
_FILLER = re.compile(r"[_@年月日]|utc|gmt|(?<=[-+]\d{4}) [a-z]{3,4}$")
_NOT_A_DATE = "is not a date and time such as 2025-01-31 09:00:00"


def possible_orders(text: str) -> list[DateOrder]:
    """The orders under which folded text starts with a date like 31/01/2025."""
    date = _YEAR_LAST.match(text)
    # 25-01-03 is left out: its year could be at either end.
    if not date or ("-" in date[0] and len(date[3]) == 2):
        return []
    months: dict[DateOrder, str] = {"dmy": date[2], "mdy": date[1]}
    return [order for order, month in months.items() if int(month) <= 12]


def parse_date(text: str, order: Callable[[], DateOrder] | None = None) -> float:
    """`order` is asked only if the folded text has a day and a month that could be swapped."""
    day_first = False
    if (date := _YEAR_LAST.match(text)) and (orders := possible_orders(text)):
        chosen = "dmy" if int(date[1]) == int(date[2]) else order and order()
        if chosen not in orders:
            raise ValueError(_NOT_A_DATE)
        day_first = chosen == "dmy"
    elif date or len(text) > 100:
        raise ValueError(_NOT_A_DATE)
    # dateutil is slow, so it sees each hour of a history only once.
    rest = _PAST_THE_HOUR.search(text)
    minutes, seconds = rest.groups("0") if rest else ("0", "0")
    hour = _moment(_PAST_THE_HOUR.sub(":00", text, count=1), day_first)
    return hour + 60 * int(minutes) + float(seconds.replace(",", "."))


@lru_cache(maxsize=2**15)
def _moment(text: str, day_first: bool) -> float:
    try:
        moment, other = (
            parser.parse(_FILLER.sub(" ", text), dayfirst=day_first, default=default)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        # They differ if a part of the date was missing.
        if moment == other:
            return float(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(_NOT_A_DATE)


def format_date(seconds: float) -> str:
    """A date, or on a clock of the trace's own, the number."""
    if not FIRST_DATE <= seconds <= LAST_DATE:
        return f"{seconds:.10g}"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}"
