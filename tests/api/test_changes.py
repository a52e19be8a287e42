"""A configuration that is a whole change: with `site`, `max_time` and `max_share`."""

import pytest

from queuetune.simulator.model.config import Config
from queuetune.storage.workloads import add_workload
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.live.clusters import Clusters
from tests.api.changes import CHANGE, QUEUES, SETTINGS, SITE, six_jobs, study_of_the_change
from tests.support.server import TOKENS, bearer, problem

MAIN = "/v1/clusters/main"
LONG = {"time_limit": 10_000, "user": "al"}


@pytest.fixture
def api(db, open_api):
    return open_api(db.url.render_as_string(hide_password=False))


def test_each_part_of_a_change_is_simulated(open_api):
    api = open_api()
    workload = add_workload(api.database, six_jobs()).id

    def simulate(config, **cluster):
        request = {"workload": workload, "config": config, **cluster}
        return api.client.post("/v1/simulations", json=request)

    def total_wait(config):
        return round(6 * simulate(config, site=SITE).json()["metrics"]["avg_wait"])

    # Today's cap runs them one by one, and without it four fit at once.
    assert total_wait({"queues": QUEUES}) == 100 + 200 + 300 + 400 + 500
    assert total_wait(CHANGE) == 100 + 100
    # On a quarter of the GPUs, only the three long ones run one by one.
    narrow = [QUEUES[0], QUEUES[1] | {"max_share": 0.25}]
    assert total_wait(CHANGE | {"queues": narrow}) == 100 + 200
    assert "which one pool does not have" in problem(simulate(CHANGE, gpus=8), 422)
    misspelt = {"site": {"limits": {"user": {"job": 1}}}}
    assert "limits.user.job" in problem(simulate(misspelt, site=SITE), 422)


def test_a_stored_change_is_read_back_equal(db, api):
    (found,) = study_of_the_change(db).points
    assert found.config == get_point(db, 1).config == Config.parse(CHANGE)
    point = api.get("/v1/configs/1")
    exported = api.get("/v1/configs/1/export?to=json&file=config.json")
    for config in (point["config"], api.get("/v1/studies/1/front")["front"][0]["config"], exported):
        assert config["site"] == SETTINGS
        assert Config.parse(config).queues == found.config.queues
    for config in (1, point["config"]):
        again = api.client.post("/v1/simulations", json={"study": 1, "config": config}).json()
        assert (
            again["metrics"]["avg_wait"] == point["metrics"]["avg_wait"] == pytest.approx(200 / 6)
        )


@pytest.mark.parametrize("request_", [{"site": SITE, "config": CHANGE}, {"config": 1}])
def test_a_live_cluster_keeps_a_change_and_runs_under_it(db, api, request_):
    study_of_the_change(db)
    api.client.put(MAIN, json=request_).raise_for_status()
    api.client.put(MAIN, json={"restart_cost": 5}).raise_for_status()
    assert api.get(MAIN)["config"]["site"] == SETTINGS
    assert Clusters(db).get("main").config == Config.parse(CHANGE | {"mode": "gang"})

    def submit(**job):
        return api.client.post(f"{MAIN}/jobs", json=job)

    assert "queue long, where its caps allow at most 4" in problem(submit(gpus=5, **LONG), 422)
    first, short, held = (
        submit(gpus=3, **LONG).json(),
        submit(gpus=1, time_limit=7200, user="al").json(),
        submit(gpus=2, **LONG).json(),
    )
    # Today's cap would give this user one job at a time.
    assert [(job["queue"], job["allocation"]) for job in (first, short, held)] == [
        ("long", 3),
        ("short", 1),
        ("long", 0),
    ]
    assert held["waiting_for"]["reason"] == "limit"
    assert held["waiting_for"]["message"].startswith("Queue long has 3 GPUs")
    assert held["predicted_start"] == pytest.approx(first["predicted_finish"], abs=1)


def test_a_live_cluster_shows_a_change_routes_on_default_times_and_strands_nobody(open_api):
    api = open_api()
    site = {"gpus": 8, "partitions": {"main": {"default": True, "default_time": "3h"}}}
    api.client.put(MAIN, json={"site": site, "config": CHANGE}).raise_for_status()
    assert "queue long hold at most 50%" in api.get(MAIN)["limits"][0]
    job = api.client.post(f"{MAIN}/jobs", json={"gpus": 3, "duration": 60, "user": "al"}).json()
    assert job["queue"] == "long"
    tighter = {"config": {"site": {"limits": {"user": {"gpus": 2}}}}}
    assert "could never run on 2" in problem(api.client.put(MAIN, json=tighter), 409)


def test_a_pool_takes_the_queues_of_a_change_but_not_its_site(open_api):
    api = open_api()

    def set_up(**request):
        return api.client.put(MAIN, json=request)

    refusal = "sets limits.user.jobs, which one pool does not have"
    assert refusal in problem(set_up(gpus=8, config=CHANGE), 422)
    assert api.get("/v1/clusters")["total"] == 0
    set_up(gpus=8, config={"queues": QUEUES}).raise_for_status()
    assert refusal in problem(set_up(config=CHANGE), 422)
    assert "at most 4" in problem(api.client.post(f"{MAIN}/jobs", json={"gpus": 5, **LONG}), 422)
    _, held = (api.client.post(f"{MAIN}/jobs", json={"gpus": 3, **LONG}).json() for _ in range(2))
    assert held["waiting_for"]["message"].startswith("Queue long has 3 GPUs")

    set_up(site=SITE, config=CHANGE).raise_for_status()
    assert refusal in problem(set_up(site=None), 422)


def test_an_installed_point_is_part_of_a_new_study_and_only_a_submitter_derives_one(db, open_api):
    study_of_the_change(db)
    tokens = {f"{scope}_tokens": token for scope, token in TOKENS.items()}
    client = open_api(db.url.render_as_string(hide_password=False), **tokens).client

    def post(path, scope, **body):
        return client.post(f"/v1/studies{path}", json=body, headers=bearer(scope))

    installed = post("", "submit", workload=1, installed=1).json()["settings"]["site"]["installed"]
    assert (installed["point"], len(installed["queues"])) == (1, len(QUEUES))
    assert "configuration 9" in problem(post("", "submit", workload=1, installed=9), 404)
    assert "submit scope" in problem(post("/1/advice", "read", installed=1), 403)
    advice = post("/1/advice", "submit", installed=1).json()
    assert advice["study"] == post("/1/advice", "read", installed=1).json()["study"] == 3
    assert any("Point 1 is part of today" in notice for notice in advice["notices"])
