"""Real servers and workers are killed in mid-study, and the front comes out the same."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from queuetune.storage.ownership import unowned_studies
from queuetune.storage.studies import get_study, read_study
from queuetune.usecases.searching.worker import Worker
from tests.support.server import EXAMPLES, serve, serve_here
from tests.support.waiting import wait_until

STUDY = {"gpus": 32, "evaluations": 240, "seed": 3}


def start(api):
    return api.start_study(api.upload(EXAMPLES / "jobs.csv", first_jobs=150), **STUDY)


def outcome(api, study):
    """The front without its ids, which depend on what else the database holds."""
    found = api.get(f"/v1/studies/{study}/front")
    points = [{**point, "id": None, "study": None} for point in found["front"]]
    return points, found["baselines"], api.get(f"/v1/studies/{study}")["evaluations"]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    with serve_here(tmp_path_factory.mktemp("uninterrupted") / "x.db") as api:
        study = start(api)
        Worker(api.database).run_next()
        found = outcome(api, study)
    assert len(found[0]) > 3
    return found


def kill_in_mid_study(db, study, kill):
    """Holds the study's row meanwhile, so that the owner dies with a step not yet stored."""
    wait_until(lambda: get_study(db, study).evaluations > 0, timeout=500)
    with db.write() as connection:
        assert read_study(connection, study, lock=True).evaluations < STUDY["evaluations"]
        kill()


def test_a_study_resumes_by_itself_after_kill_9(db, database_url, uninterrupted):
    with serve(database_url) as server:
        study = start(server)
        kill_in_mid_study(db, study, server.kill)
    # The worker dies with its server.
    wait_until(lambda: study in unowned_studies(db))
    left = get_study(db, study)
    assert (left.state, left.evaluations < STUDY["evaluations"]) == ("running", True)

    with serve(database_url) as server:
        server.finish(study)
        assert outcome(server, study) == uninterrupted


@contextmanager
def worker(database_url, log):
    command = [sys.executable, "-m", "queuetune", "worker", "--db", database_url]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


def test_servers_and_workers_share_postgresql(postgres, tmp_path, uninterrupted):
    url = postgres.new_database()
    logs = [tmp_path / "a.log", tmp_path / "b.log"]

    def claims():
        return [log.read_text().count(f"Running study {study}") for log in logs]

    def kill_owner_and_first_server():
        assert sorted(claims()) == [0, 1]
        workers[claims().index(1)].kill()
        first.kill()

    with ExitStack() as stack:
        # They open an empty database together, so they also race to create its tables.
        workers = [stack.enter_context(worker(url, log)) for log in logs]
        first = stack.enter_context(serve(url, "--no-run-studies"))
        second = stack.enter_context(serve_here(url))
        study = start(first)
        kill_in_mid_study(second.database, study, kill_owner_and_first_server)

        second.finish(study)
        assert claims() == [1, 1]
        assert outcome(second, study) == uninterrupted
