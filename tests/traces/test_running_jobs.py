"""Jobs that had not ended hold their GPUs, and jobs that only seem not to have ended do not."""

import io
import json

import pytest

from queuetune.traces import write_trace
from tests.traces import test_kubernetes as kubernetes
from tests.traces import test_pbs as pbs
from tests.traces.helpers import assert_same, read, refusal, running, shapes
from tests.traces.test_other_formats import ray_task
from tests.traces.test_sacct import sacct

TABLE = "submit,gpus,start,end,state\n0,4,0,,running\n100,4,900,1000,completed\n"


def test_a_running_job_delays_the_others_without_being_scored(cli, tmp_path):
    (path := tmp_path / "jobs.csv").write_text(TABLE)

    def mean_wait(*options):
        arguments = ("simulate", path, "--gpus", 4, "--policy", "easy", "--json", *options)
        return cli(*arguments).json["metrics"]["avg_wait"]

    assert (mean_wait(), mean_wait("--keep-running")) == (900, 450)
    assert "Still running  1 more" in cli("inspect", path).out


def test_only_the_load_and_the_peak_count_running_jobs():
    summary = read(TABLE).summary()
    assert (summary.jobs, summary.gpu_seconds, summary.span_seconds) == (1, 400, 0)
    assert (summary.running_jobs, summary.running_gpu_seconds, summary.peak_gpus) == (1, 4000, 8)
    assert read(TABLE + "200,4,1000,1000.5,completed\n").summary().mean_gpus == (402 + 400) / 100


def test_first_jobs_counts_the_scored_ones():
    trace = read(TABLE + "200,1,200,,running\n300,1,300,400,completed\n", first_jobs=1)
    assert shapes(trace) == [(4, 1000), (4, 100)]


def test_marks_survive_writing():
    trace = read(TABLE + "200,1,200,300,background\n")
    assert trace.workload.background.tolist() == [True, False, True]
    write_trace(trace, file := io.StringIO())
    assert_same(read(file.getvalue()).workload, trace.workload)


def test_a_history_of_running_jobs_alone_names_the_option():
    assert "--keep-running" in refusal("submit,gpus,duration,state\n0,1,5,R\n")


@pytest.mark.parametrize(
    "content",
    [
        "submit,gpus,start,end\n0,2,0,\n0,1,0,600\n",
        "submit,gpus,duration,status\n0,2,600,In progress\n0,1,5,done\n",
        sacct({"State": "SUSPENDED", "End": "Unknown"}, {}),
        sacct({"End": "Unknown"}, {}, without=("State", "Elapsed")),
        [ray_task((0, 0, None), GPU=2), ray_task((0, 0, 600_000), GPU=1)],
        kubernetes.listing(kubernetes.pod("a", phase="Running"), kubernetes.pod("b")),
        kubernetes.listing(
            kubernetes.job(
                status={
                    "startTime": kubernetes.at(0),
                    "conditions": [kubernetes.condition("Suspended", 10)],
                }
            ),
            kubernetes.pod(),
        ),
    ],
    ids=["no end", "state", "sacct", "sacct with no state", "ray", "pod", "suspended Job"],
)
def test_each_format_shows_them(content):
    assert running(read(content)) == [(2, 600)]


@pytest.mark.parametrize(
    "content",
    [
        "submit,gpus,start,end,state\n0,2,0,,FAILED\n0,1,0,600,COMPLETED\n",
        sacct({"State": "NODE_FAIL", "End": "Unknown"}, {}, without=("Elapsed",)),
        sacct(
            {"State": "RUNNING", "End": "", "Elapsed": "30-00:00:00", "Timelimit": "60"},
            {"Timelimit": "60"},
        ),
        [ray_task((0, 0, None), GPU=2) | {"state": "FAILED"}, ray_task(GPU=1)],
        pbs.entry("S") + pbs.entry(start=400),
    ],
    ids=["table", "sacct", "runaway", "ray", "pbs rerun"],
)
def test_a_job_whose_end_was_lost_does_not_run_on(content):
    trace = read(content)
    assert (len(trace.workload), running(trace), trace.log.skipped.total()) == (1, [], 1)


def test_an_object_that_a_later_listing_lacks_ran_only_until_it_was_last_seen():
    def joined(later):
        first = kubernetes.listing(kubernetes.pod("a", phase="Running"), kubernetes.pod("b"))
        return read(json.dumps(first) + json.dumps(kubernetes.listing(later)))

    late_pod = kubernetes.pod("c")
    late_pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"] = kubernetes.at(
        55
    )
    late_job = kubernetes.job(
        status={"startTime": kubernetes.at(0), "completionTime": kubernetes.at(55)}
    )
    assert (running(joined(late_pod)), running(joined(late_job))) == ([(2, 600)], [(2, 3000)])
