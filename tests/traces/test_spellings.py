"""Dates, durations and numbers, and the questions asked where they are ambiguous."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuetune.traces.cells.dates import parse_date
from queuetune.traces.cells.numbers import parse_number
from tests.traces.helpers import MAY_6, NINE, notices, read, refusal


def table(submits=("0",), durations=None):
    rows = zip(submits, durations or ["1"] * len(submits), strict=True)
    return "submit_time;gpus;duration\n" + "".join(f"{at};1;{length}\n" for at, length in rows)


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-06T09:00:00",
        "2024-05-06 09:00",
        "2024-05-06T09:00:00.000000000Z",
        "2024-05-06 14:30:00+05:30",
        "2024-05-06 02:00:00 -0700",
        "2024-05-06 09:00:00 UTC",
        "2024-05-06 11:00:00 +0200 CEST",
        "2024-05-06 9:00 AM",
        "2024/5/6 9:00:00",
        "2024-05-06 11:00:00 GMT+0200",
        "2024-05-06_09:00",
        "2024年5月6日 09:00",
        "20240506T090000Z",
        "20240506090000",
        "6 May 2024 09:00",
        "06-May-24 09:00:00",
        "May 6th, 2024 at 9:00 a.m.",
        "Mon, 06 May 2024 09:00:00 GMT",
        "Mon May  6 09:00:00 2024",
        "1714986000",
        "1714986000000",
        "1714986000000000000",
    ],
)
def test_times(text):
    assert read(table([text])).workload.submit_time[0] == NINE


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%d.%m.%y %I:%M:%S %p", "%Y-%m-%d %I:%M:%S %p", "%c"]),
)
def test_dates_come_back_as_written(moment, pattern):
    expected = moment.replace(microsecond=0, tzinfo=UTC).timestamp()
    assert parse_date(moment.strftime(pattern).lower(), lambda: "dmy") == expected


@pytest.mark.parametrize("mark", "/.-")
def test_the_order_of_day_and_month_is_asked_for_unless_the_file_shows_it(mark):
    unclear, day_first, month_first = (
        date.replace("/", mark) for date in ("06/05/2024", "31/05/2024", "05/31/2024")
    )
    assert "--date-order" in refusal(table([unclear]))
    assert read(table([unclear]), date_order="dmy").workload.submit_time[0] == MAY_6
    assert read(table([unclear]), date_order="mdy").workload.submit_time[0] == MAY_6 + 30 * 86400
    settled = read(table([unclear, day_first]))
    assert settled.workload.submit_time[0] == MAY_6
    assert "day first" in notices(settled)
    assert "--date-order" in refusal(table([day_first, month_first]))
    assert "is not a date" in refusal(table([month_first]), date_order="dmy")


def test_a_two_digit_year_is_near_our_own():
    trace = read(table(["31/12/99 23:00", "01/01/00 01:00"]))
    assert (trace.summary().first_submit, trace.summary().span_seconds) == (
        "1999-12-31T23:00:00",
        7200,
    )


@pytest.mark.parametrize("text", ["May 2024", "6 May", "25-01-03", "2024-05-06 09:00 CEST"])
def test_no_part_of_a_date_is_made_up(text):
    assert "is not a date" in refusal(table([text]))


def test_one_number_groups_with_one_mark():
    assert parse_number("1 000,000", lambda: "comma") == 1000


def test_spreadsheet_serial_dates_are_asked_about():
    text = table(["45418.375"])
    assert "submit_time=submit_time:serial" in refusal(text)
    assert read(text, map=["submit_time=submit_time:serial"]).workload.submit_time[0] == NINE
    assert read(text, map=["submit_time=submit_time:s"]).workload.submit_time[0] == 45418.375


def test_times_of_day_are_not_taken_for_a_clock():
    assert "has no date" in refusal(table(["09:00:00"]))
    assert "has no date" in refusal(table(["9:00:00"]))
    counted = read(table(["26:00:00"]), map=["submit_time=submit_time:s"])
    assert counted.workload.submit_time[0] == 93600


def test_times_with_and_without_a_zone_in_one_column_are_noted():
    assert "no zone" in notices(read(table(["2024-05-06 09:00", "2024-05-06 09:00+02:00"])))


@pytest.mark.parametrize(
    "text",
    [
        "93784",
        "9.3784e4",
        "93 784",
        "26:03:04",
        "1-02:03:04",
        "1:02:03:04",
        "1.02:03:04",
        "1 day, 2:03:04",
        "1 days 02:03:04.000",
        "1d 2h 3m 4s",
        "26h3m4.0s",
        "1563 minutes, 4 seconds",
        "P1DT2H3M4S",
    ],
)
def test_durations(text):
    assert read(table(durations=[text])).workload.duration[0] == 93784


@pytest.mark.parametrize("text", ["P1M", "1:75:00", "5 parsecs", "1h 30", "1,2,3", "0x10", "1_0"])
def test_what_is_not_a_duration_is_refused(text):
    assert "Line 2" in refusal(table(durations=[text]))


def test_two_fields_are_asked_about():
    text = table(durations=["12:30"])
    assert "hours and minutes, or minutes and seconds" in refusal(text)
    assert read(text, map=["duration=duration:h"]).workload.duration[0] == 45000
    assert read(text, map=["duration=duration:min"]).workload.duration[0] == 750


@pytest.mark.parametrize(
    ("text", "mark", "other"), [("1,250", "comma", "point"), ("1.250", "point", "comma")]
)
def test_the_decimal_mark_is_asked_for_unless_the_file_shows_it(text, mark, other):
    assert "--decimal" in refusal(table(durations=[text]))
    assert read(table(durations=[text]), decimal=mark).workload.duration[0] == 1.25
    assert read(table(durations=[text]), decimal=other).workload.duration[0] == 1250
    assert read(table([f"0{text[1]}5"], [text])).workload.duration[0] == 1.25


def test_a_point_between_commas_is_a_decimal_mark():
    assert read("submit_time,gpus,duration\n0,1,1.250\n").workload.duration[0] == 1.25


@given(st.integers(0, 10**12), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_come_back_as_written(digits, places, marks):
    number = digits / 10**places
    text = f"{number:,.{places}f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, lambda: "point" if marks[1] == "." else "comma") == number
