"""What a real Slurm or Kueue is seldom brought to say. tests/scheduler watches real ones."""

import os
import time

import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.queues.kueue_workloads import queued_workload
from queuetune.traces.queues.queue_state import SchedulerDownError
from queuetune.traces.queues.slurm_jobs import Scope, queued_jobs
from queuetune.traces.queues.slurm_rows import SEPARATOR, SQUEUE_COLUMNS
from queuetune.traces.queues.squeue import SlurmQueue


def row(id_, state="PENDING", **cells):
    usual = {"submitted": "100", "resources": "node=1,gres/gpu=1", "priority": "5", "limit": "5:00"}
    usual["reservation"] = "(null)"
    return dict.fromkeys(SQUEUE_COLUMNS, "N/A") | usual | {"id": id_, "state": state} | cells


def test_each_kind_of_dependency_names_what_must_end_first():
    rows = [
        row("9_2", dependency="aftercorr:2_*(unfulfilled)"),
        row("8", dependency="afterok:1(unfulfilled)?afterany:3(unfulfilled)"),
        row("7", dependency="singleton(unfulfilled)", name="chain"),
        row("6", name="chain"),
        row("5", dependency="after:1+10(unfulfilled)"),
        row("2_[1-9,20%2]"),
        row("1", "RUNNING", started="150", resources="cpu=4"),
        row("0", "RUNNING", started="150", resources="cpu=4"),
    ]
    assert [(job.id, job.tasks, job.after) for job in queued_jobs(rows, 200, Scope()).jobs] == [
        ("1", None, ()),
        ("2", "1-9,20%2", ()),
        ("5", None, ()),
        ("6", None, ()),
        ("7", None, ("6",)),
        ("8", None, ("1",)),
        ("9_2", None, ("2_2",)),
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"limit": "2-00:00:00"}, {"time_limit": 172_800}),
        ({"limit": "UNLIMITED"}, {"time_limit": None}),
        ({"per_node": "gres/gpu:a100:1"}, {"gpu_type": "a100", "nodes": None}),
        ({"resources": "node=2,gres/gpu=8,gres/gpu:h100=8"}, {"gpus": 8, "nodes": 2}),
        ({"state": "REQUEUE_HOLD"}, {"state": "held"}),
        ({"eligible": "900", "started": "950"}, {"not_before": 900, "scheduler_start": 950}),
        ({"state": "SUSPENDED", "started": "150"}, {"state": "running"}),
        ({"state": "CANCELLED", "started": "150", "ended": "150"}, {"started": None}),
    ],
)
def test_cells_of_squeue(cells, expected):
    (job,) = queued_jobs([row("1") | cells], 200, Scope()).jobs
    assert {name: getattr(job, name) for name in expected} == expected


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Stands in for Slurm's commands with these shell scripts."""

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\nPATH={path}\n{script}\n")
            (tmp_path / name).chmod(0o755)

    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def test_a_slow_broken_or_absent_slurm_is_named(commands):
    with pytest.raises(InputError, match="Cannot find squeue"):
        SlurmQueue().read(0)
    commands(squeue="exec sleep 600")
    with pytest.raises(SchedulerDownError, match=r"squeue did not answer within 0\.1 s"):
        SlurmQueue(timeout=0.1).read(0)
    commands(squeue="echo 12")
    with pytest.raises(SchedulerDownError, match="cut off"):
        SlurmQueue().read(0)
    commands(squeue="true", sacct="echo 'sacct: error: Connection refused' >&2; exit 1")
    assert "Connection refused" in SlurmQueue().read(0).problem


def test_jobs_without_gpus_are_read_where_they_may_take_a_sites_cpus(commands, tmp_path):
    cpus = {"resources": "cpu=4,mem=1.50G,node=1", "partition": "cpu,mixed"}
    rows = [
        row("1", "RUNNING", started="150", **cpus),
        row("2", **cpus | {"partition": "cpu"}),
        row("3_[0-99999%7]", **cpus),
        row("4", resources="cpu=8,mem=64G,gres/gpu=1", reservation="course"),
        row("5", "PREEMPTED", started="150", ended="160"),
    ]
    queue = SlurmQueue()
    cells = (SEPARATOR.join([*one.values(), "\n"]) for one in rows)
    (tmp_path / "queue.txt").write_text("".join(cells))
    commands(squeue=f"cat {tmp_path}/queue.txt", sacct="true")
    assert [job.id for job in queue.read(time.time()).jobs] == ["4", "5"]
    queue.compete_on(Site(nodes=[{"gpus": 4, "cpus": 32, "partitions": ["mixed"]}]))
    jobs = queue.read(time.time()).jobs
    assert [(x.id, x.cpus, x.memory, x.count, x.reservation, x.preempted) for x in jobs] == [
        ("1", 4, 1536, 1, "", False),
        ("3", 4, 1536, 2000, "", False),
        ("4", 8, 65_536, 1, "course", False),
        ("5", None, None, 1, "", True),
    ]
    assert jobs[1].tasks.endswith("1999%7")


def workload(*conditions, spec=(), **status):
    pod = {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "2"}}}]}}
    metadata = {"name": "job-a-1f", "namespace": "lab", "creationTimestamp": "1970-01-01T00:01:00Z"}
    names = ("type", "status", "reason", "message")
    at = {"lastTransitionTime": "1970-01-01T00:10:00Z"}
    item = {
        "metadata": metadata | {"ownerReferences": [{"kind": "Job", "name": "a"}]},
        "spec": {"podSets": [{"count": 3, "template": pod}], "queueName": "own", **dict(spec)},
        "status": {
            "conditions": [dict(zip(names, one, strict=False)) | at for one in conditions],
            **status,
        },
    }
    return queued_workload(item, GpuCounter(ReadLog()), {("lab", "own"): "team"})


def test_states_of_a_workload():
    job = workload()
    assert (job.id, job.array, job.gpus, job.account) == ("lab/job-a-1f", "lab/a", 6, "team")
    assert "admission checks" in workload(("QuotaReserved", "True")).reason
    assert workload(("QuotaReserved", "False", "Inadmissible", "No such queue")).state == "held"
    assert workload(requeueState={"requeueAt": "1970-01-01T01:00:00Z"}).not_before == 3600
    failed = workload(("Admitted", "True"), ("Finished", "True", "Failed", "/bin/secret failed"))
    assert (failed.state, failed.reason) == ("failed", "Kueue says Failed.")
    late = workload(
        ("Evicted", "True", "DeactivatedDueToMaximumExecutionTimeExceeded"),
        spec={"active": False},
        accumulatedPastExexcutionTimeSeconds=100,
    )
    assert (late.started, late.ended, late.reason) == (500, 600, "It reached its time limit.")
