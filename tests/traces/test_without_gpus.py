"""Jobs without GPUs are kept for a site's sake, and change no figure of the GPU jobs."""

import io

import pytest

from queuetune.simulator.model import workload
from queuetune.traces import write_trace
from queuetune.traces.files import input_limits
from tests.traces.helpers import assert_same, notices, read, refusal

HEADER = "job_id,submit_time,wait,gpus,duration,cpus,memory,time_limit,cluster,partition,noise\n"
GPU_JOBS = "a,100,5,2,60,8,,90,east,gpu,\nb,200,7,4,60,8,,90,east,gpu,\n"
OTHERS = "c,0,999,0,9000,4,,1,east,cpu,\nd,150,999,,9000,,1G,1,east,cpu,\n"


def test_they_are_kept_as_background():
    jobs = read(HEADER + GPU_JOBS + OTHERS + "e,160,0,0,9,,,,east,cpu,\n").workload
    assert list(zip(jobs.job_id, jobs.gpus, jobs.background, strict=True)) == [
        ("c", 0, True),
        ("a", 2, False),
        ("d", 0, True),
        ("b", 4, False),
    ]


def test_a_summary_only_counts_them():
    trace = read(HEADER + GPU_JOBS + OTHERS)
    summary, plain = trace.summary(), read(HEADER + GPU_JOBS).summary()
    assert (summary.jobs_without_gpus, summary.skipped) == (2, {"no GPU": 1, "no GPU count": 1})
    assert summary.replace(jobs_without_gpus=0, skipped={}, skipped_at={}) == plain
    assert "Jobs without GPUs (2) still hold" in notices(trace)


def test_the_first_jobs_are_gpu_jobs():
    jobs = read(HEADER + GPU_JOBS + OTHERS, first_jobs=1).workload
    assert list(jobs.job_id) == ["c", "a"]


def test_alone_they_are_no_history():
    assert "no usable job" in refusal(HEADER + OTHERS)


@pytest.mark.parametrize(
    "row",
    [
        "x,0,0,0,0,4,,,east,cpu,",
        "x,0,0,0,,4,,,east,cpu,",
        "x,0,0,0,9,1e30,lots,,east,cpu,",
        "x,0,0,0,9,4,,,west,cpu,",
        "x,0,0,0,9,4,,,east,cpu,99",
    ],
    ids=["no run time", "unknown run time", "absurd amounts", "another cluster", "wild noise"],
)
def test_a_faulty_one_is_left_out(row):
    assert list(read(HEADER + GPU_JOBS + row).workload.job_id) == ["a", "b"]


def test_too_many_are_left_out_with_a_notice(monkeypatch):
    monkeypatch.setattr(input_limits, "MAX_JOBS_WITHOUT_GPUS", 1)
    trace = read(HEADER + GPU_JOBS + OTHERS)
    assert list(trace.workload.job_id) == ["a", "b"]
    assert "without GPUs are left out" in notices(trace)


def test_they_never_bring_too_many_dependencies(monkeypatch):
    monkeypatch.setattr(workload, "MAX_DEPENDENCIES", 1)
    trace = read('job_id,submit,gpus,duration,cpus,after\n1,0,0,9,1,\n2,0,0,9,1,\n3,1,1,9,1,"1,2"')
    assert list(trace.workload.job_id) == ["3"]
    assert "too many jobs depend on them" in notices(trace)


def test_they_are_written_and_read_again():
    jobs = read(HEADER + GPU_JOBS + OTHERS).workload
    write_trace(jobs, text := io.StringIO())
    assert_same(read(text.getvalue()).workload, jobs)
