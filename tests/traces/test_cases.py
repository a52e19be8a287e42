"""Histories that release 0.1.0 misread, against their right results."""

import csv
import json

import pytest

from queuetune.traces import read_trace
from queuetune.traces.cells.dates import parse_date


def test_every_inspect_case_gives_its_right_result(shared, cli, subtests):
    home = shared / "data" / "cases"
    cases = json.loads((home / "expected.json").read_text())
    cases = [case for case in cases if case["command"].startswith("inspect")]
    assert len(cases) >= 12
    for case in cases:
        command, name, *options = case["command"].split()
        with subtests.test(name):
            summary = cli(command, home / name, *options).json
            for figure, right in case["right"].items():
                low, high = right if isinstance(right, list) else (right, right)
                assert low <= summary[figure] <= high, figure


@pytest.mark.parametrize("folder", ["all-reclaim", "teams"])
def test_a_real_kueue_dump_agrees_with_its_events(shared, folder):
    home = shared / "data" / "kueue" / folder
    trace = read_trace(home / "dump-end.json")
    with (home / "events.csv").open() as file:
        admissions = [row for row in csv.DictReader(file) if row["event"] == "admit"]
    first = {row["job_id"]: row for row in reversed(admissions)}
    jobs = trace.workload
    assert (len(jobs), trace.summary().peak_gpus) == (56, 16)
    for job_id, start, flavour in zip(jobs.job_id, jobs.recorded_start, jobs.gpu_type, strict=True):
        event = first[job_id.partition("/")[2]]
        # Two evictions hide where the first run ended and the second began.
        assert start == pytest.approx(parse_date(event["real_time"].lower()), abs=2)
        assert flavour == event["detail"]
