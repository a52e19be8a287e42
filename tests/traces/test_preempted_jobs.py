"""A preempted job's runs are one job."""

import io

import numpy as np
import pytest

from queuetune.simulator.model.lost_runs import recorded_ends
from queuetune.traces import write_trace
from tests.traces.helpers import NINE, assert_same, read
from tests.traces.test_sacct import json_job, sacct
from tests.traces.test_site_fields import fields

RUNS = [("PREEMPTED", 0, 10, 600), ("PREEMPTED", 611, 900, 100), ("COMPLETED", 1001, 1500, 2000)]


def run(state, submit, start, length, **more):
    """As sacct -D shows it: each run has its own Submit, and waits a little to be eligible."""
    times = {"Submit": submit, "Eligible": submit + 120 * bool(submit), "Start": start}
    cells = {name: str(NINE + at) for name, at in times.items()}
    end = "Unknown" if state == "RUNNING" else str(NINE + start + length)
    return {"JobID": "7", "State": state, **cells, "End": end, "Elapsed": str(length), **more}


def as_json(state, submit, start, length):
    times = {"submission": NINE + submit, "start": NINE + start, "end": NINE + start + length}
    return json_job(7, elapsed=length, **times) | {"state": {"current": state}}


def as_table(runs):
    rows = (f"7,{state},{NINE},{NINE + start},{length},2\n" for state, _, start, length in runs)
    return "job_id,state,submit,start,duration,gpus\n" + "".join(rows)


FILES = {
    "sacct": sacct(*(run(*each) for each in RUNS)),
    "any order, and joined exports": sacct(*(run(*each) for each in [*RUNS[::-1], RUNS[0]])),
    "json": {"jobs": [as_json(*each) for each in RUNS]},
    "newer json": {"jobs": [as_json([state], *rest) for state, *rest in RUNS]},
    "table": as_table(RUNS),
}


@pytest.mark.parametrize("name", FILES)
def test_the_runs_are_joined(name):
    trace = read(FILES[name])
    names = "submit_time", "recorded_start", "duration", "lost_runs"
    assert fields(trace, *names) == [(NINE, NINE + 10, 2000, "600+290,100+500")]
    assert (recorded_ends(trace.workload)[0], trace.workload.cut_short[0]) == (NINE + 3500, False)
    summary = trace.summary()
    assert (summary.gpu_seconds, summary.lost_gpu_seconds, summary.preempted_jobs) == (
        4000,
        1400,
        1,
    )


def test_the_peak_goes_run_by_run():
    preemptor = run("COMPLETED", 0, 610, 290, JobID="8")
    assert read(sacct(*(run(*each) for each in RUNS), preemptor)).summary().peak_gpus == 2


def test_a_job_that_requeues_itself_loses_nothing():
    runs = [("REQUEUED", *RUNS[0][1:]), *RUNS[1:]]
    jobs = read(sacct(*(run(*each) for each in runs))).workload
    assert (list(jobs.duration), list(jobs.lost_runs)) == ([600, 2000], ["", "100+500"])


def test_a_cancelled_job_is_scored_but_not_learned_from():
    trace = read(sacct(run(*RUNS[0])))
    summary = trace.summary()
    assert (trace.workload.cut_short[0], trace.workload.background[0]) == (True, False)
    assert (summary.jobs, summary.running_jobs, summary.preempted_jobs) == (1, 0, 1)


@pytest.mark.parametrize(
    "other",
    [run("COMPLETED", 9**6, 9**6 + 200, 50), run(*RUNS[2], User="bo")],
    ids=["much later", "another user"],
)
def test_an_id_that_is_used_again_is_another_job(other):
    assert list(read(sacct(run(*RUNS[0]), other)).workload.lost_runs) == ["", ""]


def test_a_job_that_runs_again_at_the_export_is_scored_once():
    text = sacct(run(*RUNS[0]), run(*RUNS[1]), run("RUNNING", *RUNS[2][1:]))
    assert fields(read(text), "duration", "lost_runs", "background") == [
        (100, "600+290", False),
        (2000, "", True),
    ]
    assert fields(read(text, keep_running=True), "lost_runs") == [("600+290,100+500",)]


def test_a_time_window_takes_a_job_whole():
    assert list(read(FILES["sacct"], until=str(NINE + 1)).workload.duration) == [2000]


def test_any_number_of_lost_runs_is_written_and_read_again():
    many = [run("PREEMPTED", 1000 * n, 1000 * n + 200, 700, Reservation="r") for n in range(300)]
    jobs = read(sacct(*many)).workload
    write_trace(jobs, text := io.StringIO())
    assert_same(read(text.getvalue()).workload, jobs)
    assert (jobs.reservation[0], jobs.cut_short[0]) == ("r", True)
    np.testing.assert_array_equal(recorded_ends(jobs), [NINE + 299_900])
