"""`eta`, histories, and a watcher whose scheduler or server fails."""

import time

import pytest

from queuetune.base.errors import InputError
from queuetune.cli.cluster_client import ClusterClient
from queuetune.storage.database import Database
from queuetune.traces import read_trace
from queuetune.traces.queues.queue_state import (
    QueuedJob,
    QueueReading,
    QueueState,
    SchedulerDownError,
)
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.watching import Watcher
from tests.support.server import EXAMPLES, TOKEN_ENV, TOKENS, serve

RUNNING = QueuedJob(id="1", gpus=4, state="running", time_limit=3600, user="bo")
WAITING = QueuedJob(id="2", gpus=2, time_limit=600, user="ada", tasks="0-1")


class Script:
    """A scheduler that gives these answers in turn, and is then interrupted."""

    scheduler = "slurm"

    def __init__(self, *answers, between=lambda: None):
        self._answers, self._between = list(answers), between
        self.asked, self.pauses = [], []

    def read(self, ended_since):
        self.asked.append(time.time() - ended_since)
        if isinstance(answer := self._answers.pop(0), Exception):
            raise answer
        return QueueReading(time.time(), answer)

    def wait(self, seconds):
        self.pauses.append(seconds)
        self._between()
        if not self._answers:
            raise KeyboardInterrupt


def test_a_watcher_backs_off_says_why_and_resumes_where_it_was():
    clusters, notices = Clusters(Database()), []
    down = SchedulerDownError("squeue failed.")

    def look():
        notices.append([one.notice for one in clusters.freshness().values()])

    script = Script(down, [RUNNING], down, down, [RUNNING, WAITING], between=look)
    with pytest.raises(KeyboardInterrupt):
        Watcher(clusters, "main", script, gpus=4, interval=100).run()
    assert notices == [[], [None], ["squeue failed."], ["squeue failed."], [None]]
    assert script.pauses == pytest.approx([141, 100, 141, 200, 100], abs=1)
    restarted = Script([])
    Watcher(clusters, "main", restarted, gpus=4).poll()
    assert restarted.asked[0] < 3600 < 29 * 86_400 < script.asked[0]


def test_a_watcher_leaves_a_cluster_with_jobs_of_its_own_alone(cli):
    cli("cluster", "main", "--gpus", 8)
    cli("submit", "main", "--key", "a")
    with pytest.raises(InputError, match="jobs of its own"):
        Watcher(Clusters(Database()), "main", Script([]), gpus=4).run()
    assert cli("eta", "1", "--cluster", "main", "--json").json["jobs"][0]["id"] == "a"


def test_users_ask_a_server_that_a_watcher_feeds(cli, tmp_path, monkeypatch):
    with serve(f"sqlite:///{tmp_path}/served.db", "--no-run-studies", env=TOKEN_ENV) as server:
        for scope, gpus in (("admin", 4), ("submit", 8)):
            monkeypatch.setenv("QUEUETUNE_TOKEN", TOKENS[scope])
            Watcher(ClusterClient(server.url), "main", Script([RUNNING, WAITING]), gpus=gpus).poll()
        monkeypatch.setenv("QUEUETUNE_TOKEN", TOKENS["read"])
        monkeypatch.setenv("QUEUETUNE_SERVER", server.url)
        monkeypatch.setenv("QUEUETUNE_CLUSTER", "main")
        one, mine = cli("eta", "2_0").out, cli("eta", "--user", "ada", "--limit", 1).out
        assert "Job 2_0: waiting. It is next, and needs 2 GPUs, with 0 free." in one
        assert "Likely start" in one
        assert "1 more" in mine
        assert [job["id"] for job in cli("eta", "--json").json["jobs"]] == ["1", "2_0", "2_1"]
        missing = cli("eta", "77")
        assert (missing.code, "has no job 77" in missing.err) == (2, True)


def test_a_cluster_starts_from_a_history_and_gives_it_back(cli, tmp_path):
    given, out = read_trace(EXAMPLES / "sacct.txt").workload.foreground, tmp_path / "out.csv"
    for added in (len(given), 0):
        ran = cli("cluster", "main", "--gpus", 64, "--history", EXAMPLES / "sacct.txt")
        assert f"Added {added} of" in ran.err
    assert cli("cluster", "main", "--history-out", out).code == 0
    back = read_trace(out).workload
    assert back.duration == pytest.approx(given.duration)
    assert back.recorded_start == pytest.approx(given.recorded_start)
    assert list(back.user) == list(given.user)


def test_a_quote_names_a_misspelt_model_and_the_cap_in_its_way(cli, tmp_path):
    (site := tmp_path / "site.yaml").write_text("{version: 1, gpus: 8, limits: {user: {jobs: 1}}}")
    assert cli("cluster", "main", "--site", site).code == 0
    Clusters(Database()).take_queue("main", QueueState(jobs=(RUNNING,)))
    quoted = cli("quote", "main", "--user", "bo", "--time-limit", "1h", "--model", "resnte")
    assert "You have 1 job running, the most allowed." in quoted.out
    assert "does not know the model 'resnte'" in quoted.err
