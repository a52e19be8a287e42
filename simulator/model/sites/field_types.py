"""Times, memory and sentences, as a site's file may write them."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from queuetune.base.amounts import mebibytes_in
from queuetune.base.durations import seconds_in
from queuetune.simulator.model.names import MAX_CPUS, MAX_MEMORY, MAX_SECONDS
from queuetune.simulator.model.sites.bounds import MAX_SENTENCE

MAX_WEIGHT = 2**32 - 1


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (seconds := seconds_in(value)) is None:
        raise ValueError("write a length of time like 7d, 12h, 30m or 90s")
    return seconds


def _mebibytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (amount := mebibytes_in(value)) is None:
        raise ValueError("write an amount of memory like 512G or 1T, or a number of MiB")
    return amount


def _moment(value: Any) -> Any:
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            pass
    if not isinstance(value, str | date):
        return value
    try:
        moment = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("write a time like 2023-03-14T08:00, or the trace's seconds") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def one_line(text: str) -> str:
    """Safe in a terminal, and in a comment of a script."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


Sentence = Annotated[str, Field(max_length=MAX_SENTENCE), AfterValidator(one_line)]
Span = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=MAX_SECONDS)]
"""Seconds, which may be written like `7d`."""
Cpus = Annotated[float, Field(ge=0, le=MAX_CPUS)]
Memory = Annotated[float, BeforeValidator(_mebibytes), Field(ge=0, le=MAX_MEMORY)]
"""MiB, which may be written like `512G`."""
Moment = Annotated[float, BeforeValidator(_moment), Field(ge=-MAX_SECONDS, le=MAX_SECONDS)]
"""Seconds on the trace's clock, which may be written as a date."""

Name = Annotated[str, Field(min_length=1, max_length=253, coerce_numbers_to_str=True)]
Weight = Annotated[float, Field(ge=0, le=MAX_WEIGHT)]
Count = Annotated[int, Field(ge=0, le=MAX_WEIGHT)]
