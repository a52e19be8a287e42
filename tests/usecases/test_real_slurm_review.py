"""Reviews that read a real Slurm themselves."""

import os
import re
import shlex
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pwd import getpwnam

import pytest

import queuetune
from queuetune.base.errors import InputError
from queuetune.simulator.model.config import Config
from queuetune.traces.queues.slurm_history import slurm_history
from queuetune.usecases.fronts.measuring import Inquiry
from tests.support.ruled_slurm import (
    ANA,
    BEN,
    NEEDS,
    WHOLE,
    dumps,
    ruled_slurm,
)
from tests.support.server import EXAMPLES
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.isolated, *NEEDS]


@pytest.fixture(scope="module")
def cluster():
    with ruled_slurm() as started:
        yield started


def test_the_timers_review_only_reads_and_the_next_knows_of_an_installed_change(
    cluster, tmp_path, monkeypatch, cli
):
    def run_jobs():
        for number in range(12):
            cluster.submit(f"-G{1 + number % 2}", "-t1", seconds=1, user=(ANA, BEN)[number % 2])
        cluster.drain()
        wait_until(lambda: not re.search("RUNNING|PENDING", cluster.history()))

    unit = (EXAMPLES / "queuetune-review.service").read_text()
    words = shlex.split(re.search("ExecStart=.*'.*/queuetune (.*)'", unit)[1])
    assert words[-2] == "--out"
    command = (*words[:-1], tmp_path / "review.html", "--evaluations", 4, "--json")
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    run_jobs()
    first = cli(*command).json
    assert dumps(cluster) == cluster.before
    assert (first["name"], first["installed"], first["since_last"]) == ("test", None, None)
    assert first["explanation"]["causes"]["cap"] > 0

    with queuetune.Database() as db:
        point = Inquiry(db, first["study"]).point_of(Config.parse(WHOLE)).id
    assert cli("export", point, "--to", "slurm", "--force", "--out", tmp_path / "change").code == 0
    cluster.run("sh", tmp_path / "change" / "install.sh")
    try:
        run_jobs()
        second = cli(*command).json
    finally:
        cluster.run("sh", tmp_path / "change" / "uninstall.sh")
    assert (second["installed"]["point"], second["since_last"]["study"]) == (point, first["study"])
    assert second["since_last"]["now"]["jobs"] == 12
    assert "user cap of QOS normal 2→3 jobs" in second["since_last"]["differences"][0]
    assert "This is in force: raise" in (tmp_path / "review.html").read_text()
    assert dumps(cluster) == cluster.before


def test_a_history_that_private_data_would_thin_out_is_refused(cluster, monkeypatch):
    def as_ben():
        with ProcessPoolExecutor(1, get_context("fork"), os.setuid, (getpwnam(BEN).pw_uid,)) as ben:
            return ben.submit(slurm_history, 3600).result().read().decode()

    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    monkeypatch.chdir(cluster.folder)
    cluster.submit("-G1", "-t1", user=ANA)
    cluster.drain()
    wait_until(lambda: f"|{ANA}|" in as_ben())
    conf = cluster.folder / "slurmdbd.conf"
    before = conf.read_text()
    conf.write_text(f"{before}PrivateData=jobs\n")
    cluster.manage("reconfigure")
    try:
        with pytest.raises(InputError, match=f"PrivateData hides others' jobs from {BEN}"):
            as_ben()
        cluster.manage("modify", "user", BEN, "set", "AdminLevel=Operator")
        assert f"|{ANA}|" in as_ben()
    finally:
        cluster.manage("modify", "user", BEN, "set", "AdminLevel=None")
        conf.write_text(before)
        cluster.manage("reconfigure")
