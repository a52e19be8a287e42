"""`watch slurm` beside a real Slurm that shares its nodes, preempts, and has a reservation."""

import os

import pytest

from queuetune.scheduler.job import QuoteRequest
from queuetune.storage.database import Database
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.watching import Watcher
from tests.support import slurm as real
from tests.support.daemons import missing_programs
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*real.PROGRAMS)), reason="needs Slurm and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as another user"),
]

ADA = real.USERS[0]
PARTITIONS = (
    "PartitionName=gpu Nodes=n1 Default=YES MaxTime=240",
    "PartitionName=other Nodes=n2 MaxTime=240",
)


@pytest.fixture(scope="module")
def daemons():
    lines = (*real.FAIR_SHARE, *real.SHARED_NODES, *PARTITIONS)
    with real.slurm(gpus=4, nodes=2, running=2, lines=lines) as cluster:
        cluster.add_account("vision", users=[ADA])
        cluster.add_preemptible_qos("scavenger")
        cluster.reserve("repairs", "n1", begins_in=7200, minutes=60)
        yield cluster


@pytest.fixture
def slurm(daemons, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", daemons.env["SLURM_CONF"])
    yield daemons
    daemons.cancel_all()


@pytest.fixture
def clusters():
    return Clusters(Database())


@pytest.fixture
def submit(slurm):
    def submitted(*options, minutes=20):
        return slurm.submit(f"--time={minutes}", *options, seconds=600, user=ADA)

    return submitted


@pytest.fixture
def once(slurm, clusters):
    """Polls until something holds of a job, and gives that job."""
    watcher = Watcher(clusters, "main", SlurmQueue(), history=600)

    def waited(job, holds):
        def polled():
            watcher.poll()
            return holds(clusters.eta("main", job).jobs[0])

        wait_until(polled, timeout=240, pause=0.5)
        return clusters.eta("main", job).jobs[0]

    return waited


def runs(job):
    return job.state == "running"


def says(words):
    return lambda job: words in (job.why or "")


def test_amounts_preemption_and_a_reservation_are_followed(slurm, clusters, submit, once):
    without_gpus = submit("-c30")
    wait_until(lambda: slurm.run("squeue", "-ho%T", "-j", without_gpus) == "RUNNING")
    low = submit("--gres=gpu:4", "-c4", "--mem=8G", "--qos=scavenger")
    told = once(low, lambda job: "not on nodes with the 4 CPUs" in job.why)
    assert told.predicted_start > told.submitted + 900
    assert told.preemptible.mode == "requeue"
    assert clusters.job("main", told.job).spec.memory == 8192

    slurm.run("scancel", without_gpus)
    once(low, lambda job: job.state == "running")
    once(submit("--gres=gpu:4"), lambda job: job.state == "running")
    assert once(low, lambda job: job.state == "waiting").job == told.job
    assert clusters.job("main", told.job).preemptions == 1

    long = once(submit("--gres=gpu:1", minutes=180), lambda job: "repairs" in job.why)
    assert long.predicted_start >= clusters.get("main").site.reservations[0].until
    assert clusters.jobs("main").total == 3


def test_jobs_that_cannot_run_have_no_times_and_delay_nobody(clusters, submit, once):
    parent = submit("--wrap=false")
    orphan = submit("--gres=gpu:4", f"--dependency=afterok:{parent}")
    too_long = submit("--gres=gpu:4", minutes=300)
    assert once(orphan, says("never be met")).predicted_start is None
    assert once(too_long, says("above its partition's")).predicted_start is None
    quote = clusters.quote("main", QuoteRequest(gpus=4, time_limit=600, user=ADA))
    assert quote.predicted_jct == pytest.approx(600)


def test_partitions_whole_nodes_arrays_and_a_requeue_are_followed(slurm, clusters, submit, once):
    parent = once(submit("--gres=gpu:4", minutes=30), runs)
    brief = once(submit("--gres=gpu:4", "-pother", minutes=10), runs)
    either = once(submit("--gres=gpu:4", "-pgpu,other", minutes=10), bool)
    assert either.predicted_start == pytest.approx(brief.predicted_finish)

    asked = (["--exclusive"], ["--exclusive", "--gres=gpu:1"], ["--gres=gpu:1"])
    jobs = [submit(*options, "--nice=5000") for options in asked]
    assert [once(job, bool).gpus for job in jobs] == [4, 4, 1]
    slurm.run("scancel", *jobs)

    array = submit("--gres=gpu:1", "--array=0-3%1", "-pother", "--nice=5000", minutes=10)
    once(array, bool)
    slurm.run("scontrol", "uhold", f"{array}_1")
    assert once(f"{array}_1", says("on hold")).predicted_start is None
    first, *later = (once(f"{array}_{index}", bool) for index in (0, 2, 3))
    assert [x.predicted_start - first.predicted_start for x in later] == pytest.approx([600, 1200])

    child = submit("--gres=gpu:1", f"--dependency=afterany:{parent.id}", minutes=5)
    slurm.run("scontrol", "requeue", parent.id)
    again = once(parent.id, lambda job: job.predicted_start)
    assert clusters.job("main", parent.job).state == again.state == "waiting"
    assert clusters.eta("main", child).jobs[0].predicted_start >= again.predicted_finish
    assert clusters.accuracy("main").scored == 0

    slurm.reserve("upgrade", "n2", begins_in=1800, minutes=60)
    long = once(submit("--gres=gpu:1", "-pother", minutes=60), says("reservation upgrade"))
    ends = {each.name: each.until for each in clusters.get("main").site.reservations}
    assert long.predicted_start >= ends["upgrade"]
