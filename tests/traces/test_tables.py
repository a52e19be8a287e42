"""One clean table, saved and typed in other ways."""

import bz2
import gzip
import io
import json
import lzma
import os
from datetime import datetime, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from queuetune.base.errors import InputError
from queuetune.traces import read_trace
from tests.traces.helpers import NINE, assert_same, notices, read, refusal, shapes

HEADER = "job_id,submit_time,gpus,duration,user\n"
BODY = "a,2024-05-06 09:00:00,0.5,1200.5,Zoë\nb,2024-05-16 21:30:00,2,90000,bo\n"
CLEAN = HEADER + BODY
NAMES = HEADER.strip().split(",")
ROWS = [
    ["a", datetime(2024, 5, 6, 9), 0.5, timedelta(seconds=1200.5), "Zoë"],
    ["b", datetime(2024, 5, 16, 21, 30), 2, timedelta(hours=25), "bo"],
]
OBJECTS = [dict(zip(NAMES, line.split(","), strict=True)) for line in BODY.splitlines()]
SEMICOLONS = CLEAN.replace(",", ";")


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the user and the time"])
    sheet = book.create_sheet("jobs")
    for row in (["Cluster report"], [], [None, *NAMES], *([None, *row] for row in ROWS)):
        sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet():
    table = pa.Table.from_pylist([dict(zip(NAMES, row, strict=True)) for row in ROWS])
    pq.write_table(table.append_column("tags", pa.array([["x"], []])), file := io.BytesIO())
    return file.getvalue()


SPELLINGS = {
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16")},
    "big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "separate accents": CLEAN.replace("ë", "e\u0308"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(" ", "T").replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": SEMICOLONS.replace(".", ",").replace("90000", "90.000"),
    "grouped thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("90000", '"90,000"'),
    "spaced thousands": SEMICOLONS.replace("1200.5", "1\u00a0200,5"),
    "wide digits": CLEAN.replace("90000", "\uff190000"),
    "units in cells": CLEAN.replace("90000", "25 h").replace(",2,", ",2 GPUs,"),
    "other names": "ID,Submitted At (UTC),Num GPUs,Run Time [s],Owner\n" + BODY,
    "title": "sep=,\nJobs by user, date, time\n# Exported: 2024\n\n" + CLEAN,
    "empty rows": HEADER + "\n,,,,\n  \n" + BODY + ",,,,\n\n",
    "units and totals": HEADER + ",,-,s,\n" + BODY + "Total,,2.5,91200.5,\n",
    "joined files": HEADER + BODY.replace("\nb", "\n\ufeff" + HEADER + "b"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in (HEADER + "-,-,-,-,-\n" + BODY).splitlines()
    ),
    "json lines": "".join(json.dumps(each) + "\n" for each in OBJECTS),
    "json from python": [{"time_limit": float("nan"), **each} for each in OBJECTS],
    "json array": OBJECTS,
    "wrapped json": f"// export\n```json\n{json.dumps({'count': 2, 'data': OBJECTS})}\n```\n",
    "xlsx": workbook(),
    "parquet": parquet(),
}


def test_the_clean_table():
    trace = read(CLEAN)
    assert (trace.format, trace.notices) == ("native", [])
    assert shapes(trace) == [(0.5, 1200.5), (2, 90000)]
    assert list(trace.workload.submit_time) == [NINE, NINE + 10 * 86400 + 45000]
    assert list(trace.workload.user) == ["Zoë", "bo"]


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_give_the_same_workload(name):
    assert_same(read(SPELLINGS[name]).workload, read(CLEAN).workload)


@pytest.mark.parametrize(
    ("user", "encoding"),
    [("Zoë", "cp1252"), ("Мария", "cp1251"), ("やまだ", "cp932"), ("Zoë", "utf-16-be")],
)
def test_other_encodings_are_asked_for(user, encoding):
    content = CLEAN.replace("Zoë", user).encode(encoding)
    assert read(content, encoding=encoding).workload.user[0] == user
    assert "--encoding" in refusal(content)


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna", "utf-32"])
def test_a_wrong_encoding_is_refused(encoding):
    with pytest.raises(ValueError, match="encoding"):
        read(CLEAN, encoding=encoding)


def test_json_text_is_never_rewritten():
    names = ["fix NaN, retry", "a `b` // c", "9" * 199]
    jobs = [{**OBJECTS[0], "name": name, "noise": float("nan")} for name in names]
    assert list(read(f"```json\n{json.dumps(jobs)}\n```").workload.name) == names


@pytest.mark.parametrize("wrapper", ["{}", '{{"count": 1e3, "items": {}, "kind": "List"}}'])
def test_json_is_read_across_its_buffers(wrapper):
    jobs = [{**OBJECTS[0], "note": "x" * size} for size in (3_000_000, *range(2500))]
    text = wrapper.format(json.dumps(jobs))
    assert len(read(text + text).workload) == 5002
    assert "cut off" in refusal(text[:-1])


def test_broken_json_is_refused_with_its_line():
    lines = json.dumps({**OBJECTS[0], "note": "x" * 1000}) + "\n"
    assert "line 2001: expecting value" in refusal(lines * 2000 + '{"gpus": oops}\n' + lines)


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(CLEAN.encode()))
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert len(read_trace(pipe).workload) == 2


def test_content_is_never_taken_for_a_path(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text(CLEAN, encoding="utf-8")
    assert len(read_trace(str(path)).workload) == 2
    assert "No column gives" in refusal(str(path))
    with pytest.raises(InputError, match="No such file"):
        read_trace(tmp_path / "absent.csv")


def test_map_names_columns_and_units():
    text = "when,cards,took,user\n2,4,1.5,ann\n"
    assert "--map submit_time=COLUMN --map gpus=COLUMN --map duration=COLUMN" in refusal(text)
    trace = read(text, map=["submit=when:h,gpus=Cards", "duration=took:min", "user="])
    assert (shapes(trace), trace.workload.submit_time[0]) == ([(4, 90)], 7200)
    assert trace.workload.user[0] == ""
    assert "the columns are 'when'" in refusal(text, map=["gpus=chips"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("submit,gpus,runtime_ms\n0,1,1500\n", 1.5),
        ("submit,gpus,Duration (hours)\n0,1,1.5\n", 5400),
        ("submit,gpus,elapsedInMinutes\n0,1,2\n", 120),
        ("submit,gpus,duration\ns,,min\n0,1,2\n", 120),
        ("submit,gpus,start,end\n0,1,5,12\n", 7),
        ("submit,gpus_per_node,nodes,duration\n0,0.5,2,7\n", 7),
    ],
)
def test_run_time_from_units_and_timestamps(text, seconds):
    assert shapes(read(text)) == [(1, seconds)]


def test_a_duration_that_contradicts_the_timestamps_is_not_taken_on_trust():
    text = "submit,gpus,start,end,duration\n0,1,0,600,10\n"
    assert "about 60 times" in refusal(text)
    assert shapes(read(text, map=["duration=duration:min"])) == [(1, 600)]
    assert shapes(read(text, map=["duration="])) == [(1, 600)]
    assert "differs from end minus start" in notices(read(text.replace(",10", ",900")))


def test_labels_that_differ_only_in_spelling_are_one():
    rows = "".join(f"0,1,1,{user}\n" for user in ("ANN", "ann", "ann", "ann.", "bo"))
    trace = read("submit_time,gpus,duration,user\n" + rows)
    assert list(trace.workload.user) == ["ann"] * 4 + ["bo"]
    assert "The user 'ANN' is 'ann'" in notices(trace)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,2024-05-17,about 2,5,cy", "Line 3: 'about 2' in column 'gpus' is not a number"),
        ("c,2024-05-17,-1,5,cy", "Line 3: the number of GPUs is -1"),
        ("c,2024-05-17,1,-5,cy", "Line 3: the run time is -5"),
        ("c,2024-05-17,1,inf,cy", "Line 3: the run time is inf"),
        ("c,2024-05-17,1e99,5,cy", "Line 3: the number of GPUs is 1e+99"),
        ("c,2024-02-30,1,5,cy", "Line 3: '2024-02-30' in column 'submit_time' is not a date"),
        ("c,17,1,5,cy", "Line 3: '17' in column 'submit_time' is not a date"),
        ('c,2024-05-17,1,5,"cy', "Line 3 opens a quote"),
        ("c,2024-05-17,0,5,5,cy\nd,2024-05-17,0,5,5,cy", "Line 3 does not have the 5 fields"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    assert cause in refusal(CLEAN.replace("\nb", f"\n{row}\nb"))


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("c,,1,5,cy", "no submit time"),
        ("c,2024-05-17,NaN,5,cy", "no GPU count"),
        ("c,2024-05-17,0,5,cy", "no GPU"),
        ("c,2024-05-17,1,n/a,cy", "no run time"),
        ("c,2024-05-17,1,5", "wrong number of fields"),
    ],
)
def test_an_incomplete_row_is_skipped_aloud(row, reason):
    trace = read(CLEAN + row)
    assert trace.summary().skipped_at == {reason: "line 4"}
    assert reason in notices(trace)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no jobs"),
        (BODY, "--columns"),
        ("submit_time,gpus,duration,gpus\n0,1,1,2\n", "Two different columns"),
        ("submit_time,gpus,Duration (fortnights)\n0,1,1\n", "--map duration=COLUMN"),
        (bz2.compress(CLEAN.encode()), "Unpack it"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off"),
        (workbook()[:900], "not a sound .xlsx"),
        (parquet()[:-9], "cut off"),
        (json.dumps(OBJECTS)[:-9], "cut off"),
        (lzma.compress(CLEAN.encode()), "Unpack it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_unusable_file_is_refused_with_the_cause(content, cause):
    assert cause in refusal(content)
