"""Quotes beside a real Slurm under fair-share, held against the jobs that are then submitted."""

import os

import pytest

from queuetune.base.errors import InputError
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

ADA, BO = real.USERS[:2]
HOUR = 3600
PARTITION = "PartitionName=gpu Nodes=ALL Default=YES MaxTime=120"


@pytest.fixture
def slurm(monkeypatch):
    with real.slurm(gpus=4, lines=(*real.FAIR_SHARE, PARTITION)) as cluster:
        cluster.add_account("vision", users=real.USERS)
        monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
        yield cluster


def test_a_quote_takes_the_place_in_line_that_slurm_then_gives_the_job(slurm):
    clusters = Clusters(Database())
    watcher = Watcher(clusters, "main", SlurmQueue(), history=600)

    def submit(user):
        return slurm.submit("--time=60", "--gres=gpu:4", seconds=HOUR, user=user)

    def quote(user, **fields):
        asked = {"gpus": 4, "time_limit": HOUR, "user": user} | fields
        return clusters.quote("main", QuoteRequest(**asked))

    def fair_share(user):
        return float(slurm.run("sshare", "-nPUu", user, "-o", "FairShare"))

    first = submit(ADA)
    wait_until(lambda: 0 < fair_share(ADA) < fair_share(BO), timeout=240, pause=1)
    for _ in range(6):
        submit(ADA)
    watcher.poll()
    free = clusters.eta("main", first).jobs[0].predicted_finish
    quotes = {user: quote(user) for user in (BO, ADA)}
    ahead = {user: round((x.predicted_start - free) / HOUR, 1) for user, x in quotes.items()}
    assert ahead == {BO: 0, ADA: 6}
    assert quotes[ADA].waiting_for.message == "6 jobs wait ahead of it."

    seventh, newcomers = submit(ADA), submit(BO)
    line = slurm.run("squeue", "-ht", "PENDING", "--sort=-Q,i", "-o%i").split()
    assert (line[0], line[-1]) == (newcomers, seventh)

    for fields, words in (
        ({"partition": "gpus"}, "only 'gpu'"),
        ({"qos": "high"}, "only 'normal'"),
        ({"gpu_type": "h100"}, "only 'a100'"),
        ({"time_limit": 3 * HOUR}, "at most 2h"),
        ({"nodes": 2}, "at most 1"),
    ):
        with pytest.raises(InputError, match=words):
            quote(ADA, **fields)
