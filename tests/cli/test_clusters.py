import os
import socket
from dataclasses import fields
from typing import get_args

import pytest

from queuetune.cli.commands import clusters as cluster_commands
from queuetune.cli.commands import jobs as job_commands
from queuetune.scheduler.job import JobRequest, Report
from queuetune.storage.database import Database
from queuetune.usecases.live.clusters import Clusters, JobFilter
from queuetune.usecases.live.setup import ClusterRequest
from tests.dashboards.history import live_through
from tests.support.server import EXAMPLES, TOKEN_ENV, TOKENS, serve


@pytest.fixture(params=["database", "server"])
def anywhere(request, monkeypatch):
    if request.param == "database":
        yield
        return
    with serve(os.environ["QUEUETUNE_DB"], "--no-run-studies", env=TOKEN_ENV) as server:
        monkeypatch.setenv("QUEUETUNE_SERVER", server.url)
        monkeypatch.setenv("QUEUETUNE_TOKEN", TOKENS["admin"])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


def finish_jobs(count):
    now = [0.0]
    clusters = Clusters(Database(), lambda: now[0])
    clusters.set_up("past", ClusterRequest(gpus=4))
    for number in range(1, count + 1):
        clusters.submit("past", JobRequest(gpus=1, duration=number))
        clusters.report("past", number, Report(event="started"))
        now[0] += number
        clusters.report("past", number, Report(event="finished"))


@pytest.mark.usefixtures("anywhere")
def test_a_users_session(cli):
    assert "no cluster yet" in cli("clusters").out
    shown = cli("cluster", "main", "--gpus", 8, "--config", EXAMPLES / "config.json").out
    assert "8 GPUs, gang mode" in shown
    assert "jobs up to 4 GPU-hours" in shown

    submit = ("submit", "main", "--gpus", 8, "--duration", "2h", "--key", "k", "--name", "[b]\x1b")
    assert cli(*submit, "--json").json["predicted_jct"] == 7200
    assert "nothing new was submitted" in cli(*submit).err
    assert "It depends on job 1." in cli("submit", "main", "--after", 1, "--work", "1:30:00").out
    quote = cli("quote", "main", "--gpus", 2, "--duration", 60, "--widths", "1,4", "--json").json
    assert [one["predicted_jct"] for one in quote["alternatives"]] == [7320, 7230]
    assert "2h 1m" in cli("quote", "main", "--duration", 60).out

    listed = cli("jobs", "main").out
    assert "[b]\ufffd" in listed
    assert "1 more" in cli("jobs", "main", "--limit", 1).out
    assert "has no output" in cli("logs", "main", 1).err
    assert cli("cluster", "main", "--config", "fifo", "--json").json["queues"][0]["waiting"] == 2
    assert cli("cluster", "main", "--delete").code == 2
    assert cli("cancel", "main", 1, "--json").json["state"] == "cancelled"
    assert "which was cancelled" in cli("jobs", "main", 2).out
    assert "advisory" in cli("clusters").out
    assert cli("cluster", "main", "--delete").code == 0

    finish_jobs(20)
    assert cli("cluster", "past", "--json").json["accuracy"]["scored"] == 20
    assert cli("retune", "past", "--evaluations", 24, "--json").json["study"] == 1
    assert cli("studies", "--json").json["items"][0]["settings"].get("site") is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("jobs", "other"), "no cluster named other"),
        (("cluster", "a/b", "--gpus", 1), "cannot name a cluster"),
        (("cluster", "main", "--config", "absent.json"), "absent.json"),
        (("cluster", "main", "--config", 7), "7"),
        (("quote", "main", "--duration", "12:30"), "Cannot read --duration"),
        (("quote", "main", "--widths", "two"), "widths"),
        (("submit", "main", "--resource", "CPU"), "NAME=AMOUNT"),
        (("submit", "main", "--name", "\udcff"), "name"),
        (("submit", "main", "--", "echo", "--hi"), "execute scope"),
        (("cancel", "main", 10**30), "has no job"),
        (("clusters", "--server", "localhost"), "not a server's URL"),
    ],
)
def test_bad_input_is_told_why(cli, arguments, words):
    cli("cluster", "main", "--gpus", 4, "--backend", "ray")
    outcome = cli(*arguments)
    assert (outcome.code, words in outcome.err) == (2, True), outcome.err


def test_a_server_that_is_down_is_named(cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert f"Cannot reach {url}" in cli("clusters", "--server", url).err


def test_the_options_are_those_of_the_service():
    options = {field.name for field in fields(cluster_commands.ClusterOptions)}
    assert options == set(ClusterRequest.model_fields)
    assert get_args(job_commands._State) == get_args(JobFilter)


def test_a_90_percent_time_is_set_beside_the_real_ones(cli, tmp_path):
    with Database(tmp_path / "queuetune.db") as db:
        jobs = [{"gpus": 1, "duration": 4000}] * 5
        live_through(db, "main", None, jobs, gap=3000, overrun=lambda job: 0.5)
    (group,) = cli("cluster", "main", "--json").json["accuracy"]["by_predicted_wait"]
    assert group["p90_width"] >= 2
    row = cli("cluster", "main").out.splitlines()[-1].split()
    assert row[-3:] == ["4", "100%", f"{group['p90_width']:.1f}×"]
    for command in ("eta 5 --cluster main", "quote main --duration 1h"):
        assert f"typically {group['p90_width']:.1f} times the real one" in cli(*command.split()).out
