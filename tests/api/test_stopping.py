"""A real server ends a long simulation when its client leaves, and when it is told to stop.

A request whose work ran to its end would be logged with 200, and not with 499 or 503.
"""

import json
import shutil
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import update

from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.tables import studies
from queuetune.storage.workloads import add_workload
from queuetune.usecases.searching.studies import get_study
from tests.support.server import bearer, serve
from tests.support.waiting import wait_for_work, wait_until

# With a quarter of these, a fast machine ends some exports before their client has left.
JOBS = 240_000
SIMULATION = (
    "POST",
    "/v1/simulations",
    {"workload": 2, "gpus": 32, "mode": "elastic", "policy": "fair"},
)
LONG_REQUESTS = [
    SIMULATION,
    ("GET", "/v1/configs/5/export?to=kueue"),
    ("POST", "/v1/configs/5/export.zip", {"to": "slurm"}),
    ("POST", "/pages/configs/5/exports/volcano", {}),
    ("GET", "/pages/studies/1/points/5/breakdown"),
    ("GET", "/studies/1/report"),
    ("POST", "/v1/studies/1/advice", {}),
    ("POST", "/v1/sites/fit", {"workload": 2, "gpus": 32}),
]


@pytest.fixture(scope="module")
def crowded_file(finished_file, tmp_path_factory):
    """The finished study, moved to workload 2, in which nearly every job waits at once."""
    path = shutil.copy(finished_file, tmp_path_factory.mktemp("crowded"))
    random = np.random.default_rng(0)
    jobs = Workload.from_columns(
        submit_time=np.arange(JOBS),
        gpus=random.choice([1, 2, 8], JOBS),
        duration=random.lognormal(8, 2, JOBS),
        recorded_start=np.arange(JOBS) * 600,
    )
    with Database(path) as db:
        stored = add_workload(db, jobs)
        with db.write() as connection:
            connection.execute(update(studies).values(workload_id=stored.id))
    return path


@contextmanager
def warm_server(path, *flags):
    with serve(str(path), *flags) as server:
        quick = {**SIMULATION[2], "workload": 1}
        assert server.client.post("/v1/simulations", json=quick).status_code == 200
        yield server


@pytest.fixture(scope="module")
def server(crowded_file):
    with warm_server(crowded_file, "--no-run-studies") as running:
        yield running


@contextmanager
def under_way(server, method, path, body=None):
    """A connection on whose request the server has begun to work."""
    with closing(HTTPConnection("127.0.0.1", server.client.base_url.port)) as connection:
        text = None if body is None else json.dumps(body)
        connection.request(
            method, path, text, {"Content-Type": "application/json", **bearer("admin")}
        )
        wait_for_work(server.process.pid, 0.7)
        yield connection


@pytest.mark.parametrize("sent", LONG_REQUESTS, ids=lambda sent: sent[1])
def test_a_disconnect_ends_the_simulation(server, sent):
    def logged():
        return [record for record in server.records() if record.get("path") == path]

    path = sent[1].partition("?")[0]
    earlier = len(logged())
    with under_way(server, *sent):
        pass
    (record,) = wait_until(lambda: logged()[earlier:], timeout=300)
    assert record["status"] == 499
    assert "Traceback" not in server.log.read_text()


def test_sigterm_ends_a_request_and_hands_back_a_study(crowded_file, tmp_path):
    path = shutil.copy(crowded_file, tmp_path)
    with warm_server(path, "--workers", 1) as server, Database(path) as db:
        study = server.start_study(2, gpus=32, evaluations=5000, site="none")
        wait_until(lambda: get_study(db, study).state == "running", timeout=500)
        worker = next(record["pid"] for record in server.records() if "pid" in record)
        wait_for_work(worker, 2)
        with under_way(server, *SIMULATION) as connection:
            server.process.terminate()
            server.process.wait(300)
            response = connection.getresponse()
            assert (response.status, server.process.returncode) == (503, 0)
            assert "shutting down" in json.load(response)["detail"]
        assert not Path(f"/proc/{worker}").exists()
        assert get_study(db, study).state == "queued"
