import numpy as np
import pytest

from queuetune.simulator.model.speedups import Speedups
from tests.traces.helpers import NINE, notices, read, refusal, running, shapes


def swf(job, run, given, asked=-1, status=1):
    return f"  {job} {10 * job} 5 {run} {given} -1 -1 {asked} 200 -1 {status} 3 1 -1 1 -1 -1 -1\n"


def test_swf():
    trace = read(
        "; Version: 2.2\n;\n"
        + swf(3, 60.5, -1, asked=8)
        + swf(1, 100, 4)
        + swf(1, 40, 4, status=2)
        + swf(2, -1, 1)
        + swf(4, 30, 1, status=3)
    )
    assert (trace.format, shapes(trace)) == ("swf", [(4, 100), (8, 60.5), (1, 30)])
    assert list(trace.workload.recorded_start) == [15, 35, 45]
    assert trace.summary().skipped == {"piece of a job that is listed whole": 1, "no run time": 1}
    assert "each processor counts as one GPU" in notices(trace)


def test_philly_adds_attempts_without_their_gaps():
    def attempt(start, end, *machines):
        times = [m if m in (None, "None") else f"2017-10-02 09:{m}:00" for m in (start, end)]
        detail = [{"gpus": ["gpu"] * count} for count in machines]
        return {"start_time": times[0], "end_time": times[1], "detail": detail}

    histories = [
        [attempt(None, None), attempt(10, 11, 4, 4), attempt(20, 22, 4)],
        [],
        [attempt(10, "None", 1)],
    ]
    log = [
        {"jobid": "a", "submitted_time": "2017-10-02 09:00:00", "attempts": h} for h in histories
    ]
    trace = read(log)
    assert (trace.format, shapes(trace)) == ("philly", [(8, 120), (1, 720)])
    assert (trace.summary().skipped, running(trace)) == ({"never started": 1}, [(1, 720)])
    assert shapes(read(log, keep_running=True)) == [(8, 120), (1, 720)]


def ray_task(times=(0, 1500, 3500), kind="NORMAL_TASK", **resources):
    values = [1000 * NINE + time if isinstance(time, int) else time for time in times]
    return {
        "task_id": "t",
        "attempt_number": 0,
        "type": kind,
        "required_resources": resources,
        **dict(zip(("creation_time_ms", "start_time_ms", "end_time_ms"), values, strict=True)),
    }


def test_ray_times_as_numbers_or_dates_and_gpus_in_placement_groups():
    dates = [f"2024-05-06 09:00:{second}" for second in ("00", "01.500000", "03.500000")]
    tasks = [
        ray_task(GPU=0.5),
        ray_task(dates, GPU_group_ab=2, GPU_group_0_ab=2),
        ray_task((0, None, None), GPU=1),
        ray_task(CPU=1),
    ]
    trace = read(tasks)
    assert (trace.format, shapes(trace)) == ("ray", [(0.5, 2), (2, 2), (0, 2)])
    assert list(trace.workload.submit_time) == [NINE] * 3


def test_ray_warns_of_actors_and_of_its_row_cap():
    assert "undercounted" in notices(read([ray_task(kind="ACTOR_CREATION_TASK", GPU=1)]))
    assert "cut it short" in notices(read([ray_task(GPU=1)] * 100))
    assert "cut it short" not in notices(read([ray_task(GPU=1)] * 99))


def test_a_map_is_refused_where_it_would_do_nothing():
    assert "Drop --map" in refusal([ray_task(GPU=1)], map=["gpus=CPU"])


SENSETIME = "gpu_num,node_num,submit_time,start_time,end_time,duration,queue"
RUN = "8,1,2023-05-17 11:00:00+08:00,2023-05-17 11:00:10+08:00,2023-05-17 11:00:18+08:00,18,10"
OPENB = "name,num_gpu,gpu_milli,pod_phase,creation_time,deletion_time,scheduled_time"


@pytest.mark.parametrize(
    ("name", "text", "shape", "partitions"),
    [
        ("helios", f"vc,{SENSETIME}\nvcA,{RUN}\n", (8, 8), {"vcA": 1}),
        ("acme", f"gpu_time,{SENSETIME}\n144,{RUN}\n", (8, 8), {}),
        ("alibaba-openb", f"{OPENB}\na,1,460,Running,0,9,4\nb,1,9,Pending,1,7,\n", (0.46, 5), {}),
        ("alibaba-spot", "gpu_request,worker_num,submit_time,duration\n8,2,0,9\n", (16, 9), {}),
        ("tiresias", "num_gpu,submit_time,model_name,duration,interval\n2,0,m,9,1\n", (2, 9), {}),
    ],
)
def test_published_tables(name, text, shape, partitions):
    trace = read(text)
    assert (trace.format, shapes(trace), trace.summary().partitions) == (name, [shape], partitions)


def test_pcs_gives_work_on_one_gpu():
    text = "app_id,submit_time,service,num_jobs,sleep_time,model_name\n7,0,300,2,0,VGG\n"
    trace = read(text, Speedups({"vgg": [1, 1.5]}))
    assert (trace.format, shapes(trace)) == ("pcs", [(2, 200)])
    np.testing.assert_equal(trace.workload.work, [300])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("No resource in the cluster\n", "ray list tasks"),
        ([{"task_id": "t", "attempt_number": 0}], "--detail is missing"),
        ([{"submission_id": "s", "entrypoint": "x"}], "ray list tasks"),
        ("name,time,application,num_replicas,batch_size\na,1,b,2,3\n", "no run time"),
        ("Net (batch 8)\tpython train.py\t-step\t1\t900\t0.0\t1\n", "training steps"),
        ("date,vcA,total\n2020-04-01,8,8\n", "cluster_log.csv"),
        ("job_name,inst_num,start_time,end_time,plan_gpu\na,1,1,2,50\n", "percentage"),
        ("name,num_gpu,gpu_milli\na,1,1000\n", "the submit time or the run time"),
        ("[]", "no jobs"),
    ],
)
def test_files_that_hold_no_history_are_refused_with_the_cause(content, cause):
    assert cause in refusal(content)
