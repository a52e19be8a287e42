"""A study fits a site to recorded starts unless it is told otherwise, however it is started."""

from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.base.errors import InputError
from queuetune.optimizer.usual_site import fits_by_default
from queuetune.simulator.simulator import Simulator
from tests.support.advisable import GPUS, one_gpu_jobs
from tests.support.server import serve

POOL = queuetune.Settings(gpus=GPUS)
CASES = [({}, True), ({"site": "none"}, False), ({"target": "slurm"}, False)]


@pytest.fixture(scope="module")
def history():
    jobs = one_gpu_jobs(0, 240)
    return replace(jobs, recorded_start=Simulator(jobs, POOL).run("easy", False).start)


def is_fitted(db, study):
    site = queuetune.get_study(db, study).settings.site
    return bool(site and site.fitted)


@pytest.mark.parametrize(("given", "fitted"), CASES)
def test_the_command(given, fitted, history, cli, tmp_path):
    queuetune.write_trace(history, tmp_path / "jobs.csv")
    flags = [word for name, value in given.items() for word in (f"--{name}", value)]
    ran = cli("optimize", tmp_path / "jobs.csv", "--gpus", GPUS, "--evaluations", 2, *flags)
    with queuetune.Database() as db:
        assert (ran.code, is_fitted(db, 1), "--site none" in ran.err) == (0, fitted, fitted)


@pytest.mark.parametrize(("given", "fitted"), CASES)
def test_python(given, fitted, history):
    settings, options = POOL.replace(target=given.get("target")), {"evaluations": 2}
    with queuetune.Database() as db:
        options = queuetune.SearchOptions(**options)
        front = queuetune.optimize(db, history, settings, options, site=given.get("site"))
        assert is_fitted(db, front.study) == fitted


def test_http(history, tmp_path):
    queuetune.write_trace(history, tmp_path / "jobs.csv")
    with serve(f"sqlite:///{tmp_path}/x.db", "--no-run-studies") as server:
        with (tmp_path / "jobs.csv").open("rb") as file:
            workload = server.client.post("/v1/workloads", files={"file": file}).json()["id"]
        for given, fitted in CASES:
            body = {"workload": workload, "gpus": GPUS, **given}
            settings = server.client.post("/v1/studies", json=body).json()["settings"]
            assert bool(settings.get("site")) == fitted


def test_only_a_gang_history_with_enough_starts_to_fit_and_check_gets_one(history):
    late_starts = np.where(np.arange(480) < 240, np.nan, 1e9)
    assert fits_by_default(history, POOL)
    assert not fits_by_default(history, POOL.replace(mode="elastic"))
    assert not fits_by_default(history, POOL.replace(site={"gpus": GPUS}))
    assert not fits_by_default(history.take(slice(150)), POOL)
    assert not fits_by_default(replace(one_gpu_jobs(0, 480), recorded_start=late_starts), POOL)


def test_the_earlier_half_is_of_the_scored_jobs_as_in_the_fit():
    rows, jobs = np.arange(480), one_gpu_jobs(0, 480)
    late = replace(jobs, recorded_start=np.where(rows < 240, np.nan, jobs.submit_time))
    assert fits_by_default(replace(late, background=rows < 240), POOL)


def test_a_site_is_not_given_twice(history):
    with queuetune.Database() as db, pytest.raises(InputError, match="have a site already"):
        queuetune.optimize(db, history, POOL.replace(site={"gpus": GPUS}), site="none")
