"""Lengths of time: 90, 1.5h, 1h 30m, PT90M, 01:30:00, 1-02:03:04 and `1 day, 2:03:04`."""

import math
import re
from collections.abc import Callable

NUMBER = r"[-+]?[.,]?\d(?:[\d.,]|[ '’]\d{3})*(?:e[-+]?\d+)?"
"""Loose on purpose: the function that converts it has the last word."""
_UNIT_WORDS = {
    1e-9: "ns nanos nanoseconds",
    1e-6: "us μs micros microseconds",
    1e-3: "ms msec millis milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "m min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "d day days",
    604800.0: "w week weeks",
}
UNITS = {word: seconds for seconds, words in _UNIT_WORDS.items() for word in words.split()}
UNIT_NAMES = {seconds: words.split()[-1] for seconds, words in _UNIT_WORDS.items()}

_CLOCK = re.compile(r"(?:(\d+)(?:-|[.:](?=\d+:\d+:)| ?d(?:ays?)?,? ?))?(\d+(?::[0-5]?\d){0,2})")
_PART = re.compile(rf"({NUMBER}) ?([a-zμ]+)\.?,? ?")


def seconds_in(value: object, unit: float = 1.0, pair_unit: float | None = None) -> float | None:
    """A length of time that a person wrote, or None if it is not one or is below zero."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        text = str(value).strip().lower()
        seconds = parse_duration(text, float, unit, pair_unit) if len(text) <= 100 else -1
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < math.inf else None


def parse_duration(
    text: str, number: Callable[[str], float], unit: float, pair_unit: float | None
) -> float:
    """Seconds in lower-case text.

    A bare number counts in `unit`, and the first field of `12:30` in `pair_unit`.
    """
    if re.fullmatch(NUMBER, text):
        return number(text) * unit
    whole, fraction = text, 0.0
    if split := re.fullmatch(r"(.*:\d+)[.,](\d+)", text):
        whole, fraction = split[1], float("0." + split[2])
    if clock := _CLOCK.fullmatch(whole):
        return _clock_seconds(clock[1], clock[2].split(":"), pair_unit) + fraction
    # ISO 8601. Its M before the T would be months, which have no fixed length.
    if re.fullmatch(r"p([\d.,]+[wd])*(t([\d.,]+[hms])+)?", text):
        text = text[1:].replace("t", "")
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(word not in UNITS for _, word in parts):
        raise NotADurationError("is not a duration such as 5400, 01:30:00 or 1h 30m")
    return sum(number(amount) * UNITS[word] for amount, word in parts)


def _clock_seconds(days: str | None, fields: list[str], pair_unit: float | None) -> float:
    first_unit = 3600.0 if days or len(fields) == 3 else pair_unit
    if first_unit is None:
        raise AmbiguousPairError
    parts = (float(field) * first_unit / 60**place for place, field in enumerate(fields))
    return float(days or 0) * 86400 + sum(parts)


class NotADurationError(ValueError):
    """The text has none of the forms of a duration."""


class AmbiguousPairError(ValueError):
    """12:30 may be hours and minutes, or minutes and seconds."""
