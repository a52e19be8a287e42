"""Dates and times, as seconds since 1970. A time with no zone is taken as written."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from queuetune.traces.names import DateOrder

_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], start=1)
    for length in (3, 4, len(name))
}
_TIME = re.compile(
    r"(?:t|[ _,@-]+(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap])?(?(half)\.?m\.?) ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?: [a-z]{3,4})?)?(?= \d{4}$|$)"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? ")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?|[a-z]+)[-/.月] ?(\d\d?)日?")
_DAY_THEN_NAME = re.compile(r"(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]+)[-/ .,]*(\d{4}|\d\d)")
_NAME_THEN_DAY = re.compile(r"([a-z]+)[-/ .]+(\d\d?)(?:st|nd|rd|th)?[-/ ,]+(\d{4})")
# 25-01-03 is left out: its year could be at either end.
_YEAR_LAST = re.compile(r"(\d\d?)(?:[/.]|-(?=\d\d?-\d{4}))(\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
_NOT_A_DATE = "is not a date and time such as 2025-01-31 09:00:00"


def possible_orders(text: str) -> list[DateOrder]:
    """The orders under which folded text starts with a date like 31/01/2025."""
    date = _YEAR_LAST.match(_WEEKDAY.sub("", text))
    if not date:
        return []
    months: dict[DateOrder, str] = {"dmy": date[2], "mdy": date[1]}
    return [order for order, month in months.items() if int(month) <= 12]


def _no_order() -> DateOrder:
    raise ValueError(_NOT_A_DATE)


def parse_date(text: str, order: Callable[[], DateOrder] = _no_order) -> float:
    """`order` is asked only if the folded text has a day and a month that could be swapped."""
    if re.match(r"\d{4}-?\d\d-?\d\d[t ]\d\d:?\d\d(?![^m]*m)", text):
        try:
            moment = datetime.fromisoformat(text.upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    text = _WEEKDAY.sub("", text)
    time = _TIME.search(text)
    year, month, day = _split_date(_TIME.sub("", text), order)
    try:
        midnight = datetime(
            int(year) + (2000 if len(year) == 2 else 0),
            _MONTHS.get(month) or int(month),
            int(day),
            tzinfo=UTC,
        )
    except ValueError:
        raise ValueError(_NOT_A_DATE) from None
    return midnight.timestamp() + (_seconds_of_day(time) if time else 0)


def format_date(seconds: float) -> str:
    """A date for a time since 1973; otherwise the trace's clock is its own, so the number."""
    if not 1e8 <= seconds <= 1e11:
        return f"{seconds:.10g}"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}"


def _split_date(text: str, order: Callable[[], DateOrder]) -> tuple[str, str, str]:
    if date := _YEAR_FIRST.fullmatch(text):
        return date[1], date[2], date[3]
    if date := _DAY_THEN_NAME.fullmatch(text):
        return date[3], date[2], date[1]
    if date := _NAME_THEN_DAY.fullmatch(text):
        return date[3], date[1], date[2]
    if (date := _YEAR_LAST.fullmatch(text)) and possible_orders(text):
        day_first = int(date[1]) == int(date[2]) or order() == "dmy"
        return (date[3], date[2], date[1]) if day_first else (date[3], date[1], date[2])
    raise ValueError(_NOT_A_DATE)


def _seconds_of_day(time: re.Match[str]) -> float:
    hour, minute = int(time["hour"]), int(time["minute"])
    second = float((time["second"] or "0").replace(",", "."))
    if hour > (12 if time["half"] else 24) or minute > 59 or second >= 61:
        raise ValueError(_NOT_A_DATE)
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "p" else 0)
    offset = int(time["hours"] or 0) * 3600 + int(time["minutes"] or 0) * 60
    return hour * 3600 + minute * 60 + second - (-offset if time["sign"] == "-" else offset)
