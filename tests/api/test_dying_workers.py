"""A study whose workers die says how, and no more than is known."""

import os
import signal
import subprocess
import sys

import pytest
from sqlalchemy import update

from queuetune.storage.ownership import MAX_TAKEOVERS, unowned_studies
from queuetune.storage.studies import get_study
from queuetune.storage.tables import studies
from tests.support.server import EXAMPLES, serve, serve_here
from tests.support.waiting import wait_until

# Each new Python runs this first. A worker then dies once it owns a study.
DYING = """
import logging, os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def die(record):
    if record.msg.startswith("Running study"):
        os.kill(os.getpid(), {signal})
    return True
logging.getLogger("queuetune.usecases.searching.worker").addFilter(die)
"""


@pytest.fixture
def doomed(db, database_url):
    """A study that has one more worker to lose."""
    with serve_here(database_url) as api:
        study = api.start_study(api.upload(EXAMPLES / "jobs.csv", first_jobs=150), gpus=32)
    with db.write() as connection:
        connection.execute(update(studies).values(takeovers=MAX_TAKEOVERS - 1))
    return study


def dying_of(ending, folder):
    (folder / "sitecustomize.py").write_text(DYING.format(signal=int(ending)))
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


def failure(db, study):
    return wait_until(lambda: get_study(db, study).error, timeout=300)


def test_the_page_names_the_signal_that_a_servers_worker_died_of(
    db, database_url, doomed, tmp_path
):
    with serve(database_url, env=dying_of(signal.SIGSEGV, tmp_path)) as server:
        error = failure(db, doomed)
        assert "1 with SIGSEGV (Segmentation fault), 4 with no record" in error
        assert "memory" not in error
        assert "SIGSEGV" in server.client.get(f"/studies/{doomed}").text
        log = server.log.read_text()
    assert "The study worker ended with SIGSEGV" in log
    assert "in run_next" in log


def test_the_worker_command_outlives_its_search_and_names_the_signal(
    db, database_url, doomed, tmp_path
):
    command = [sys.executable, "-m", "queuetune", "worker", "--db", database_url]
    env = os.environ | dying_of(signal.SIGKILL, tmp_path)
    with subprocess.Popen(command, env=env) as worker:
        try:
            wait_until(lambda: worker.poll() is not None or get_study(db, doomed).error, 300)
        finally:
            worker.send_signal(signal.SIGINT)
    assert worker.returncode == 0
    assert "1 with SIGKILL" in failure(db, doomed)
    assert "crash" not in failure(db, doomed)


def test_a_worker_that_cannot_work_says_why_and_leaves_the_study(
    db, database_url, doomed, tmp_path
):
    (tmp_path / "ray.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "queuetune", "worker", "--db", database_url]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    ended = subprocess.run([*command, "--ray", "127.0.0.1:1"], env=env, capture_output=True)
    assert ended.returncode == 2
    assert b"Ray is not installed" in ended.stderr
    assert unowned_studies(db) == {doomed: None}
