import json
import re
import textwrap
from datetime import UTC, datetime

import pytest

from queuetune.traces.formats.lsf import dates
from queuetune.traces.formats.lsf.bjobs import EXPORT
from tests.traces.helpers import NINE, notices, read, refusal, running, shapes
from tests.traces.test_site_fields import fields

USUAL = {
    "JOBID": "1",
    "USER": "ann",
    "JOB_NAME": "fit the  model",
    "STAT": "DONE",
    "QUEUE": "gpu",
    "SUBMIT_TIME": "May  6 09:00",
    "START_TIME": "May  6 09:01",
    "FINISH_TIME": "May  6 09:11 L",
    "RUN_TIME": "610 second(s)",
    "RUNTIMELIMIT": "60.0/node1",
    "MEMLIMIT": "8 G",
    "GPU_NUM": "2",
    "SLOTS": "2024",
}
NEVER = dict.fromkeys(("START_TIME", "FINISH_TIME"), "-")


@pytest.fixture(autouse=True)
def it_is_june_2024(monkeypatch):
    monkeypatch.setattr(dates, "time", type("Clock", (), {"time": lambda: NINE + 30 * 86400}))


def records(*changes, without=(), order=1):
    rows = ({**USUAL, "JOBID": str(n), **row} for n, row in enumerate(changes, start=1))
    return [{k: row[k] for k in list(row)[::order] if k not in without} for row in rows]


def table(rows, delimiter="|", width=0):
    lines = [list(rows[0]), *(row.values() for row in rows)]
    return "".join(delimiter.join(cell.ljust(width) for cell in line) + "\n" for line in lines)


def bjobs(*changes, **options):
    return table(records(*changes, **options))


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


FORMS = {
    "bars": table,
    "carets": lambda rows: table(rows, "^"),
    "commas": lambda rows: table(rows, ","),
    "tabs": lambda rows: table(rows, "\t"),
    "spaces": lambda rows: table(rows, " "),
    "no-break spaces": lambda rows: table(rows, " ").replace(" ", "\xa0"),
    "widths": lambda rows: table(rows, " ", 20),
    "widths and bars": lambda rows: table(rows, "|", 20),
    "json": lambda rows: {"COMMAND": "bjobs", "JOBS": len(rows), "RECORDS": rows},
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_order_gives_the_same_jobs(form, order):
    rows = records(
        {},
        {"GPU_NUM": "-"},
        {"STAT": "PEND", "RUN_TIME": "0 second(s)", **NEVER},
        {"STAT": "RUN", "FINISH_TIME": "May  6 10:01 E", "JOB_NAME": "x"},
        order=order,
    )
    trace = read(FORMS[form](rows))
    names = "submit_time", "recorded_start", "duration", "gpus", "time_limit", "cpus", "memory"
    assert fields(trace, *names)[0] == (NINE, NINE + 60, 610, 2, 3600, 2024, 8192)
    assert fields(trace, "user", "name", "partition")[0] == ("ann", "fit the  model", "gpu")
    summary = trace.summary()
    assert (summary.format, summary.jobs, summary.running_jobs) == ("bjobs", 1, 1)
    assert summary.skipped == {"no GPU": 1, "never started": 1}


def test_a_number_after_a_date_is_not_its_year():
    row = {"JOBID": "1", "STAT": "DONE", "SUBMIT_TIME": "May  6 09:00", "SLOTS": "2000"}
    text = table([row | {"GPU_NUM": "2", "RUN_TIME": "9 second(s)"}], " ")
    assert fields(read(text), "submit_time", "cpus") == [(NINE, 2000)]


def times(submit, start, finish):
    return {"SUBMIT_TIME": submit, "START_TIME": start, "FINISH_TIME": finish}


@pytest.mark.parametrize("order", [1, -1])
def test_dates_run_on_across_new_year(order):
    rows = records(
        times("Dec 31 23:00", "Dec 31 23:30", "Jan  1 00:30"),
        times("Dec 31 23:50", "Jan  1 00:30", "Jan  1 00:40 L"),
        times("Jan  1 01:00", "Jan  1 01:00", "Jan  1 01:01"),
        without=["RUN_TIME"],
    )
    trace, new_year = read(table(rows[::order])), moment(2024, 1, 1)
    assert fields(trace, "submit_time", "duration") == [
        (new_year - 3600, 3600),
        (new_year - 600, 600),
        (new_year + 3600, 60),
    ]
    assert "taken to be of 2024" in notices(trace)


def test_the_year_is_the_latest_that_has_such_a_day(monkeypatch):
    assert (
        read(bjobs(times("Oct  1 09:00", "Oct  1 09:00", "-"))).summary().first_submit[:4] == "2023"
    )
    monkeypatch.setattr(dates.time, "time", lambda: moment(2026, 6, 1))
    leap = times("Feb 28 09:00", "Feb 29 09:00", "Mar  1 09:00")
    plain = times("Feb 28 09:00", "Feb 28 09:00", "Mar  1 09:00")
    for row, year in ((leap, 2024), (plain, 2026)):
        jobs = read(bjobs(row, without=["RUN_TIME"]))
        assert fields(jobs, "submit_time", "duration") == [(moment(year, 2, 28, 9), 86400)]


@pytest.mark.parametrize("form", ["bars", "spaces"])
@pytest.mark.parametrize(
    "date", ["May  6 09:00:00 2019", "2019/05/06-09:00:00", "2019-05-06 09:00"]
)
def test_a_year_is_used_where_it_is_shown(form, date):
    trace = read(FORMS[form](records(times(date, date, "-"))))
    assert (trace.summary().first_submit, trace.notices) == ("2019-05-06T09:00:00", [])


def test_an_impossible_date_is_named():
    assert "Line 2: 'Feb 30 09:00'" in refusal(bjobs({"SUBMIT_TIME": "Feb 30 09:00"}))


def test_without_states_the_finish_time_tells_what_still_runs():
    ends = ("May  6 09:11 L", "May  6 09:11 E", "May  6 10:01 L", "-")
    text = bjobs(*({"FINISH_TIME": end} for end in ends), without=["STAT"])
    assert list(read(text).workload.background) == [False, True, True, True]


def test_wide_output_has_nodes_but_no_gpus():
    text = (
        "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME  "
        "PROJ_NAME CPU_USED MEM SWAP PIDS START_TIME FINISH_TIME\n"
        "7  ann  DONE  gpu  login  4*a:b:b  sleep 50  05/06-09:00:00 lab  000:00:01.00 2160  "
        "230600 58,59 05/06-09:00:10 05/06-09:01:00\n"
    )
    assert "--gpus-per-node" in refusal(text)
    names = "gpus", "duration", "cpus", "memory", "name", "account"
    assert fields(read(text, gpus_per_node=4), *names) == [(8, 50, 6, None, "sleep 50", "lab")]


def test_plain_output_is_refused_with_the_command_to_run():
    text = (
        "JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME\n"
        "7 ann DONE gpu login a fit May  6 09:00\n"
    )
    assert all(part in refusal(text) for part in ("run_time", "bjobs -a -u all"))


@pytest.mark.parametrize(
    "columns",
    [
        {"GPU_ALLOC": "a:0,1,0,1;b:2,3"},
        {"EFFECTIVE_RESREQ": "select[ngpus>0] rusage[mem=9:ngpus_physical=2.00]"},
        {"EFFECTIVE_RESREQ": "rusage[ngpus_physical=1/task]"},
    ],
)
def test_other_sources_of_gpus(columns):
    text = bjobs({"EXEC_HOST": "2*a:2*b", **columns}, without=["GPU_NUM", "SLOTS"])
    assert shapes(read(text)) == [(4, 610)]


def test_appended_listings_count_each_task_once():
    tasks = [{"JOBID": "7", "JOB_NAME": f"fit[{n}]", "DEPENDENCY": "done(5)"} for n in (1, 2)]
    trace = read(bjobs(tasks[0] | {"STAT": "RUN"}) + bjobs(*tasks))
    assert fields(trace, "job_id", "array", "name", "after") == [
        ("7[1]", "7", "fit", "5"),
        ("7[2]", "7", "fit", "5"),
    ]
    assert running(trace) == []


def test_the_recommended_command_may_be_appended_to_its_file():
    def listing(**cells):
        names = re.search('"(.*)"', EXPORT)[1].upper().split()
        record = {name: (USUAL | cells).get(name, "") for name in names}
        return json.dumps(FORMS["json"]([record]), indent=2) + "\n"

    held = {"JOBINDEX": "0", "NEXEC_HOST": "2", "EFFECTIVE_RESREQ": "rusage[mem=100.00]"}
    trace = read(listing(STAT="RUN", **held) + listing(EXIT_REASON="TERM_PREEMPT: killed", **held))
    names = "job_id", "gpus", "nodes", "memory", "background", "cut_short"
    assert fields(trace, *names) == [("1", 2, 2, 200, False, True)]


def test_another_table_with_such_names_stays_a_plain_table():
    text = "JOBID SUBMIT_TIME GPU_NUM RUN_TIME NAME\n1 0 2 60 05/06-09:00\n"
    assert read(text).format == "table"


def paragraph(job="7", day="Mon May  6", clocks=("09:00", "09:01", "09:11"), asked="", **more):
    rusage, end = more.get("rusage", "mem=1024.00:ngpus_physical=2.00"), more.get("end", "")
    return (
        f"\nJob <{job}>, Job Name <fit>, User <ann>, Project <lab>, Status <DONE>, Queue <gpu>, "
        "Command <echo a, User <bo>>\n"
        f"{day} {clocks[0]}:00: Submitted from host <login>, CWD <$HOME>{asked};\n"
        f"{day} {clocks[1]}:00: Dispatched 4 Task(s) on Host(s) <2*a> <b> <b>, Allocated 6 Slot(s) "
        f"on Host(s) <3*a> <3*b>, Effective RES_REQ <select[(ngpus>0)] rusage[{rusage}] >;\n"
        f"{day} {clocks[2]}:00: Completed <done>{end}.\n{more.get('table', '')}\n"
        "Accounting information about this job:\n"
        "     CPU_T     WAIT     TURNAROUND   STATUS     HOG_FACTOR    MEM    SWAP\n"
        f"      0.22       60            660     done         0.0060    11M      0M\n{'-' * 78}\n"
    )


def bacct(*paragraphs):
    opening = "\nAccounting information about jobs that are: \n  - submitted by all users.\n"
    return f"{opening}{''.join(paragraphs)}\nSUMMARY:      ( time unit: second )\n"


def wrapped(text):
    def wrap(line):
        return f"\n{' ' * 21}".join(
            [line[:79], *(line[x : x + 58] for x in range(79, len(line), 58))]
        )

    return "\n".join(map(wrap, text.split("\n")))


@pytest.mark.parametrize("form", [str, wrapped, lambda text: text.replace(" ", "\xa0")])
def test_bacct(form):
    trace = read(form(bacct(paragraph("7[2]"), paragraph("8", rusage="mem=1G/job"))))
    names = "submit_time", "recorded_start", "duration", "gpus", "nodes", "cpus", "memory"
    assert (trace.format, fields(trace, *names)) == (
        "bacct",
        [(NINE, NINE + 60, 600, 4, 2, 6, 2048), (NINE, NINE + 60, 600, 0, 2, 6, 1024)],
    )
    names = "user", "name", "account", "partition", "array"
    assert fields(trace, *names)[0] == ("ann", "fit", "lab", "gpu", "7")


ALLOCATION = """
    GPU_ALLOCATION:
     HOST             TASK GPU_ID  MODEL
     a                0    0       A100
                           1       A100
                      1    0       A100
     b                0    0       A100
"""


@pytest.mark.parametrize(
    ("more", "gpus"),
    [
        ({"table": textwrap.dedent(ALLOCATION)}, 3),
        ({"rusage": "mem=1", "asked": ", Requested GPU <num=1:mode=shared>"}, 2),
    ],
)
def test_other_sources_of_gpus_in_bacct(more, gpus):
    assert shapes(read(bacct(paragraph(**more)))) == [(gpus, 600)]


def test_the_weekday_gives_the_year():
    assert read(bacct(paragraph(day="Fri May  6"))).summary().first_submit[:4] == "2022"


def test_a_preempted_job_is_joined():
    lost = paragraph(end="; TERM_PREEMPT: job killed after preemption")
    text = bacct(lost, paragraph(clocks=("09:00", "09:20", "09:50")))
    assert fields(read(text), "duration", "lost_runs") == [(1800, "600+540")]


def test_bacct_without_jobs_or_cut_off():
    assert "only with -l" in refusal(bacct())
    text = bacct(paragraph()) + paragraph("8").partition("Mon May  6 09:11")[0]
    assert read(text).summary().skipped == {"cut off": 1}
