"""`watch slurm` beside a real Slurm. The watcher is a process of its own, as on a login node."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from queuetune.storage.database import Database
from queuetune.usecases.live.clusters import Clusters
from tests.support import slurm as real
from tests.support.daemons import missing_programs
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*real.PROGRAMS)), reason="needs Slurm and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as another user"),
]

ENDS = {
    "COMPLETED": "finished",
    "CANCELLED": "cancelled",
    "TIMEOUT": "failed",
}
WATCH = (sys.executable, "-m", "queuetune", "watch", "slurm", "--cluster", "main")
ADA, BO = real.USERS[:2]


@pytest.fixture
def slurm():
    with real.slurm(gpus=4, lines=real.FAIR_SHARE) as cluster:
        cluster.add_account("vision", users=[ADA, BO])
        cluster.manage("modify", "user", BO, "set", "MaxJobs=1")
        yield cluster


@contextmanager
def watcher(slurm, log):
    with log.open("a") as output:
        process = subprocess.Popen(
            [*WATCH, "--interval", "1", "--timeout", "5"], env=slurm.env, stderr=output
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


def states(slurm):
    lines = slurm.run("squeue", "-h", "-r", "-o", "%i %T").splitlines()
    return dict(line.split() for line in lines)


def accounted(slurm):
    """Every job that sacct knows, as (id, user, state, submitted, started, ended)."""
    columns = "JobID,User,State,Submit,Start,End,AllocTRES,ReqTRES"
    # Asked by time, sacct leaves out the jobs that were never eligible.
    ids = ",".join(map(str, range(1, 30)))
    command = ("env", "SLURM_TIME_FORMAT=%s", "sacct", "-aXDPn", "-j", ids, "-o", columns)
    jobs = {}
    for line in slurm.run(*command).splitlines():
        id_, user, state, submit, start, end, held, asked = line.split("|")
        if "gres/gpu" in asked:
            started = int(start) if held else None
            ended = int(end) if end.isdecimal() else None
            # A requeued job counts from its first run.
            since = jobs[id_][3:5] if id_ in jobs else (int(submit), started)
            jobs[id_] = (id_, user, ENDS.get(state.split()[0]), *since, ended)
    return set(jobs.values())


def test_the_record_equals_sacct_and_every_waiting_job_is_answered(slurm, tmp_path, cli):
    database = tmp_path / "queuetune.db"
    slurm.env["QUEUETUNE_DB"] = str(database)
    clusters, log = Clusters(Database(database)), tmp_path / "watch.log"

    def submit(*options, seconds=600, user=ADA):
        return slurm.submit("--gres=gpu:1", "--time=20", *options, seconds=seconds, user=user)

    def in_step():
        """Whether we list what squeue does. Each job that waits then has its times and a reason."""
        if not clusters.freshness():
            return False
        jobs = clusters.eta("main").jobs
        ours = {job.id: "RUNNING" if job.state == "running" else "PENDING" for job in jobs}
        for job in jobs:
            if job.state != "running" and job.id != held:
                assert job.why, job
                assert job.predicted_start <= job.p90_start <= job.p90_finish, job
                assert job.predicted_start < job.predicted_finish <= job.p90_finish, job
        return ours == {id_: state for id_, state in states(slurm).items() if id_ != no_gpus}

    def eta(job):
        return cli("eta", job, "--cluster", "main", "--json").json["jobs"]

    before = submit(seconds=0)
    slurm.drain()
    late, requeued = submit(), submit("--job-name=/home/ada/secret/a|b\nc.sh")
    first_of_bo, second_of_bo = submit(user=BO), submit(user=BO)
    no_gpus, held = slurm.submit(seconds=600, user=ADA), submit("--hold")
    wait_until(lambda: list(states(slurm).values()).count("RUNNING") == 4)

    with watcher(slurm, log) as process:
        wait_until(in_step, timeout=300)
        assert clusters.get("main").site.total_gpus == 4
        assert eta(before)[0]["state"] == "finished"
        assert eta(requeued)[0]["name"] == "a|b\nc.sh"
        why = "You have 1 job running, the most allowed."
        wait_until(lambda: eta(second_of_bo)[0]["why"] == why)
        assert "on hold" in eta(held)[0]["why"]
        assert "Only jobs with GPUs" in cli("eta", no_gpus, "--cluster", "main").err

        # It fits only when all that runs has ended, so Slurm too names a start for it.
        wide = submit("--gres=gpu:4", "--time=1", seconds=0)
        wait_until(in_step)
        wait_until(lambda: eta(wide)[0]["scheduler_start"])
        array = submit("--array=0-3%1", "--time=60", "--nice=500", seconds=1)
        dependant = submit(f"--dependency=afterany:{array}:{late}", seconds=0)
        wait_until(in_step)
        assert [task["id"] for task in eta(array)] == [f"{array}_{n}" for n in range(4)]
        wait_until(lambda: f"depends on job {late}" in eta(dependant)[0]["why"])
        assert eta(dependant)[0]["predicted_start"] > eta(array)[-1]["predicted_start"]
        assert f"Job {dependant} (wrap)" in cli("eta", dependant, "--cluster", "main").out

        slurm.run("scontrol", "update", f"job={late}", "EndTime=now")
        slurm.run("scancel", held, second_of_bo)
        slurm.run("scontrol", "requeue", requeued)
        wait_until(lambda: states(slurm)[requeued] == "PENDING")
        wait_until(in_step)
        process.send_signal(signal.SIGKILL)

    slurm.run("scancel", first_of_bo, no_gpus)
    brief = submit("--time=1", seconds=0)
    wait_until(lambda: set(states(slurm)) == {requeued}, timeout=240)
    with watcher(slurm, log) as process:
        slurm.run("scontrol", "update", f"job={requeued}", "StartTime=now")
        wait_until(lambda: states(slurm)[requeued] == "RUNNING", timeout=240)
        wait_until(in_step, timeout=300)
        slurm.run("scancel", requeued)
        slurm.drain()

        def record():
            jobs = clusters.jobs("main").items
            return {(j.spec.key, j.user, j.state, j.submitted, j.started, j.ended) for j in jobs}

        try:
            wait_until(lambda: record() == accounted(slurm), timeout=30)
        finally:
            assert record() == accounted(slurm)
        assert len(record()) == clusters.jobs("main").total == 13
        assert (eta(late)[0]["why"], eta(brief)[0]["state"]) == (
            "It reached its time limit.",
            "finished",
        )
        assert clusters.accuracy("main").starts.jobs >= 1

        slurm.stop_controller()
        wait_until(lambda: "squeue" in (clusters.eta("main").freshness.notice or ""), timeout=120)
        slurm.restart()
        wait_until(lambda: clusters.eta("main").freshness.notice is None, timeout=120)
        process.terminate()
        assert process.wait(30) == 0

    once = slurm.run(*WATCH, "--once", "--json")
    assert json.loads(once) | {"added": 0, "changed": 0, "unfinished": 0} == json.loads(once)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("queuetune.db*"))
    assert not [text for text in (b"sleep", b"secret", bytes(slurm.folder)) if text in stored]
