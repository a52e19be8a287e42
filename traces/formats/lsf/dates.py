"""LSF's dates, which have no year unless LSB_DISPLAY_YEAR is set."""

import calendar
import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Texts
from queuetune.traces.cells.dates import parse_date
from queuetune.traces.files.read_log import ReadLog

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
DATE = (
    rf"(?:(?:(?:{_WEEKDAYS}) +)?(?:{_MONTHS}) +\d\d? +{_CLOCK}(?: (?:19|20)\d\d)?"
    rf"|(?:\d{{4}}/)?\d\d/\d\d-{_CLOCK})"
)
"""Such as `May  9 09:00`, `Fri May  9 09:00:00 2025` or `05/09-09:00:00`, in any letter case."""
_PARTS = re.compile(
    r"(?:(?P<weekday>[a-z]{3}) +)?(?:(?P<year>\d{4})/)?(?P<month>[a-z]{3}|\d\d)[ /]+(?P<day>\d+)"
    r"[ -]+(?P<clock>[\d:]+) ?(?P<late_year>\d*)"
)
_DAY = 86_400
_YEAR = 366 * _DAY
_LEAP_DAY = 59
# The cluster's clock may be in any zone, and may be set back.
_SLACK_SECONDS = 2 * _DAY
# Every date has fallen on every weekday within so many years.
_CYCLE = 28


class Stamp(NamedTuple):
    """What a date says. Either of the first two is known, unless there is no date."""

    seconds: float = math.nan
    """Since 1970."""
    in_year: float = math.nan
    """Seconds since the start of a leap year."""
    weekday: float = math.nan


def stamp_of(text: str) -> Stamp:
    """Of folded text."""
    if not re.fullmatch(DATE, text) or not (parts := _PARTS.fullmatch(text)):
        return Stamp(parse_date(text))
    year, month = parts["year"] or parts["late_year"], parts["month"]
    number = int(month) if month.isdecimal() else _MONTHS.split("|").index(month) + 1
    seconds = parse_date(f"{year or 2000}-{number:02}-{parts['day']:0>2}t{parts['clock']:0>5}")
    if year:
        return Stamp(seconds)
    weekday = _WEEKDAYS.split("|").index(parts["weekday"]) if parts["weekday"] else math.nan
    return Stamp(math.nan, seconds - _new_year(2000), weekday)


def with_years(ids: Texts, submits: Floats, later: Sequence[Floats], log: ReadLog) -> list[Floats]:
    """Seconds since 1970 for rows of stamps: first the submit times, then each of `later`.

    A job's later moments are the first that fit after its submission.
    """
    dated, in_year, weekdays = submits.T
    years, rows = np.full(len(ids), np.nan), np.flatnonzero(np.isfinite(in_year))
    if len(rows):
        rows = rows[np.argsort([_number(each) for each in ids[rows]], kind="stable")]
        years[rows] = _years(in_year[rows], weekdays[rows], _leap_days(in_year, later)[rows])
        log.assume(
            f"The dates have no year, so the latest job is taken to be of {np.nanmax(years):.0f}. "
            "LSF shows years with LSB_DISPLAY_YEAR=Y."
        )
    moments = [np.fmax(dated, _seconds(years, in_year))]
    for stamps in later:
        next_year = stamps[:, 1] < in_year - _SLACK_SECONDS
        moments.append(np.fmax(stamps[:, 0], _seconds(years + next_year, stamps[:, 1])))
    return moments


def _number(job_id: str) -> int:
    found = re.match(r"[0-9]{1,15}", job_id)
    return int(found[0]) if found else 0


def _years(in_year: Floats, weekdays: Floats, leap_days: Floats) -> Floats:
    """Of submissions in the order of their ids, which are never half a year apart."""
    offsets = np.round((np.unwrap(in_year, period=_YEAR) - in_year) / _YEAR)
    last = int(np.argmax(offsets * _YEAR + in_year))
    offsets -= offsets[last]
    now = time.time() + _SLACK_SECONDS
    this_year = datetime.fromtimestamp(now, UTC).year
    candidates = np.arange(this_year, this_year - _CYCLE, -1, dtype=np.float64)
    moments = _seconds(candidates, np.full(_CYCLE, in_year[last]))
    candidates = candidates[moments <= now]
    # 1970 began on a Thursday.
    right_day = (moments[moments <= now] // _DAY + 3) % 7 == weekdays[last]
    must_leap = np.unique((offsets + leap_days)[np.isfinite(leap_days)])
    leaps = [all(calendar.isleap(int(year + x)) for x in must_leap) for year in candidates]
    return np.asarray(offsets + candidates[np.argmax(2 * np.array(leaps) + right_day)])


def _leap_days(submits: Floats, later: Sequence[Floats]) -> Floats:
    """For a job with a moment on 29 February, the years from its submission to that; else NaN."""
    years = np.full(len(submits), np.nan)
    for in_year in (submits, *(stamps[:, 1] for stamps in later)):
        on_it = in_year // _DAY == _LEAP_DAY
        years[on_it] = (in_year < submits - _SLACK_SECONDS)[on_it]
    return years


def _seconds(years: Floats, in_year: Floats) -> Floats:
    seconds = np.full(len(years), np.nan)
    for year in np.unique(years[np.isfinite(years)]).astype(int).tolist():
        rows = years == year
        no_leap_day = (in_year[rows] // _DAY > _LEAP_DAY) & (not calendar.isleap(year))
        seconds[rows] = _new_year(year) + in_year[rows] - _DAY * no_leap_day
    return seconds


def _new_year(year: int) -> float:
    return float(np.datetime64(year - 1970, "Y").astype("datetime64[s]").astype(np.int64))
