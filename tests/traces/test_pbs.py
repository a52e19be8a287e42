import json

import pytest

from tests.traces.helpers import NINE, notices, read, refusal, running, shapes
from tests.traces.test_site_fields import fields


def entry(kind="E", job="1.head", start=60, end=660, asked="ngpus=2", more=""):
    times = f"ctime={NINE} etime={NINE} start={NINE + start}"
    times += "" if kind == "S" else f" end={NINE + end}"
    return (
        f'05/06/2024 09:00:00;{kind};{job};user=ann account="my lab" jobname=fit queue=gpu '
        f"{times} Resource_List.{asked} Resource_List.walltime=02:00:00 {more}\n"
    )


def qstat_job(state="F", **more):
    return {
        "Job_Name": "fit",
        "Job_Owner": "ann@login",
        "job_state": state,
        "queue": "gpu",
        "ctime": "Mon May  6 09:00:00 2024",
        "stime": "Mon May  6 09:01:00 2024",
        "mtime": "Mon May  6 09:12:00 2024",
        "resources_used": {"walltime": "00:10:00"},
        "Resource_List": {"ngpus": 4, "nodect": 2, "walltime": "01:00:00"},
        **more,
    }


def qstat(jobs):
    return {"timestamp": NINE, "pbs_version": "23.06", "pbs_server": "head", "Jobs": jobs}


@pytest.mark.parametrize(
    ("asked", "gpus"),
    [
        ("ngpus=2", 2),
        ("select=2:ncpus=8:ngpus=4+ncpus=1:ngpus=1+3:ncpus=1", 9),
        ("nodes=2:ppn=8:gpus=3:exclusive_process", 6),
        ("nodes=n1:gpus=1+n2:gpus=2", 3),
    ],
)
def test_gpus(asked, gpus):
    trace = read(entry(asked=asked))
    assert (trace.format, shapes(trace)) == ("pbs", [(gpus, 600)])


def test_the_log_has_one_job_for_each_run():
    log = "05/06/2024 09:00:00;Q;1.head;queue=gpu\n" + entry("S") + entry("R", end=160)
    log += entry("S", start=400) + entry(start=400, more="resources_used.walltime=00:06:00") * 2
    trace = read(log + entry("S", job="2.head"))
    assert fields(trace, "submit_time", "duration") == [(NINE, 100), (NINE, 600), (NINE + 160, 260)]
    assert running(trace) == [(2, 600)]
    assert trace.summary().skipped == {"neither a start nor an end": 1, "duplicate": 1}


def test_the_log_keeps_the_fields_of_a_site():
    more = "exec_host=a/0*4+a/1*4+b/0 Resource_List.gpu_type=A100 depend=afterok:3.head@head"
    log = entry(job="4[1].head", more=more) + entry(job="4[].head", more="array_indices=1-9%3")
    names = "user", "account", "partition", "gpu_type", "nodes", "array", "array_throttle", "after"
    assert fields(read(log), *names, "time_limit") == [
        ("ann", "my lab", "gpu", "a100", 2, "4", 3, "3.head", 7200)
    ]


def test_a_log_without_gpus_says_how_to_count_them():
    assert "--gpu-resource 'ngpus_a100'" in refusal(entry(asked="ngpus_a100=2"))
    assert shapes(read(entry(asked="ngpus_a100=2"), gpu_resources=["ngpus_a100"])) == [(2, 600)]
    assert shapes(read(entry(asked="nodect=2"), gpus_per_node=4)) == [(8, 600)]
    assert "Line 1: ngpus must be a number" in refusal(entry(asked="ngpus=many"))


def test_qstat():
    jobs = {
        "1.head": qstat_job(Priority=-3),
        "2.head": qstat_job("R"),
        "3.head": qstat_job("Q"),
        "4[].head": qstat_job("B"),
    }
    trace = read(qstat(jobs))
    assert trace.format == "pbs-json"
    assert fields(trace, "job_id", "gpus", "duration", "recorded_start", "user", "priority") == [
        ("1.head", 4, 600, NINE + 60, "ann", -3),
        ("2.head", 4, 600, NINE + 60, "ann", None),
    ]
    assert trace.summary().skipped == {"array of jobs": 1, "never started": 1}
    assert running(trace) == [(4, 600)]
    assert "only with -t" in notices(trace)
    later = json.dumps(qstat(jobs)) + json.dumps(qstat({"2.head": qstat_job()}))
    assert len(read(later).workload) == 2
    assert "job_history_enable" in refusal({"timestamp": 1, "pbs_version": "23"})


@pytest.mark.parametrize("state", [{"state": "F"}, {"state": "E", "Exit_status": 0}])
def test_a_finished_job_needs_no_end_time(state):
    trace = read(qstat({"1.head": qstat_job(mtime=None, **state)}))
    assert (shapes(trace), running(trace)) == ([(4, 600)], [])


def test_nor_does_the_end_record_of_a_log():
    line = entry(more="resources_used.walltime=00:05:00").replace(f" end={NINE + 660}", "")
    trace = read(entry("S") + line)
    assert (shapes(trace), running(trace)) == ([(2, 300)], [])
