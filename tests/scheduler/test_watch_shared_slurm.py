"""`watch slurm` beside a real Slurm that shares its node, preempts, and has a reservation."""

import os

import pytest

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


@pytest.fixture
def slurm(monkeypatch):
    with real.slurm(gpus=4, lines=(*real.FAIR_SHARE, *real.SHARED_NODES)) as cluster:
        cluster.add_account("vision", users=[ADA])
        cluster.add_preemptible_qos("scavenger")
        cluster.reserve("repairs", "n1", begins_in=7200, minutes=60)
        monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
        yield cluster


def test_amounts_preemption_and_a_reservation_are_followed(slurm):
    clusters = Clusters(Database())
    watcher = Watcher(clusters, "main", SlurmQueue(), history=600)

    def submit(*options, minutes=20):
        return slurm.submit(f"--time={minutes}", *options, seconds=600, user=ADA)

    def once(job, holds):
        def polled():
            watcher.poll()
            return holds(clusters.eta("main", job).jobs[0])

        wait_until(polled, timeout=240, pause=1)
        return clusters.eta("main", job).jobs[0]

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
