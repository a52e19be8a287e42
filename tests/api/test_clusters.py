import pytest
from prometheus_client.parser import text_string_to_metric_families

from queuetune.scheduler.job import JobRequest
from queuetune.traces.queues.queue_state import JobBatch
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from tests.support.server import TOKENS, bearer, problem

MAIN = "/v1/clusters/main"
WITH_TOKENS = {f"{scope}_tokens": [token] for scope, token in TOKENS.items()}
COMMAND = {"gpus": 1, "duration": 1, "command": ["true"]}


@pytest.fixture
def api(open_api):
    api = open_api()
    assert api.client.put(MAIN, json={"gpus": 4}).status_code == 200
    return api


def test_an_outside_scheduler_follows_the_allocations(api):
    post = api.client.post
    first = post(f"{MAIN}/jobs", json={"gpus": 4, "duration": 600, "key": "a"})
    assert (first.status_code, first.headers["location"]) == (201, f"{MAIN}/jobs/1")
    assert (first.json()["queue"], first.json()["predicted_jct"]) == ("q0", 600)
    assert post(f"{MAIN}/jobs", json={"gpus": 4, "duration": 600, "key": "a"}).status_code == 200
    quote = post(f"{MAIN}/quotes", json={"gpus": 2, "work": 100, "widths": [1]}).json()
    assert [quote["predicted_jct"], quote["alternatives"][0]["predicted_jct"]] == [650, 700]
    post(f"{MAIN}/jobs", json={"gpus": 2, "duration": 60})

    for job, gpus in ((1, 4), (2, 2)):
        (allocation,) = api.get(f"{MAIN}/allocations")["allocations"]
        assert (allocation["job"], allocation["allocation"], allocation["held"]) == (job, gpus, 0)
        for event, state in (("started", "running"), ("finished", "finished")):
            assert (
                post(f"{MAIN}/jobs/{job}/reports", json={"event": event}).json()["state"] == state
            )
    assert [job["id"] for job in api.get(f"{MAIN}/jobs?state=ended&limit=1")["items"]] == [2]
    assert api.get(f"{MAIN}/jobs?state=unfinished")["total"] == 0
    assert [job["id"] for job in api.get(f"{MAIN}/accuracy")["jobs"]] == [1, 2]
    assert api.client.delete(MAIN).status_code == 204
    assert api.get("/v1/clusters")["total"] == 0


def test_a_snapshot_gets_a_finish_for_each_job(api):
    jobs = [
        {"id": 11, "gpus": 4, "time_limit": 100, "running": True, "elapsed": 40},
        {"id": "12_3", "gpus": 1, "duration": 5},
    ]
    answer = api.client.post(f"{MAIN}/snapshots", json={"jobs": jobs}).json()
    waits = {job["id"]: job["predicted_finish"] - answer["now"] for job in answer["jobs"]}
    assert waits == pytest.approx({11: 60, "12_3": 65})


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/v1/clusters/other", None, 404, "queuetune cluster other --gpus"),
        ("PUT", "/v1/clusters/my cluster", {"gpus": 1}, 422, "Use up to 63 letters"),
        ("PUT", f"{MAIN}/queue", {"jobs": [{"id": 1, "gpus": 1, "tasks": "9-1"}]}, 422, "0-99"),
        ("PUT", f"{MAIN}/queue", {"jobs": [{"id": 1, "gpus": 1}, {"gpus": 1}]}, 422, "id"),
        ("POST", f"{MAIN}/history", {"jobs": [{"id": 1, "gpus": 1}]}, 422, "has not ended"),
        ("PUT", MAIN, {"watched": "slurm", "backend": "ray"}, 409, "Only an advisory"),
        ("PUT", f"{MAIN}2", {"gpus": 1, "watched": "pbs", "mode": "elastic"}, 409, "in gang mode"),
        ("GET", f"{MAIN}/jobs/9", None, 404, "has no job 9"),
        ("PUT", MAIN, {"config": 9}, 404, "9"),
        ("PUT", MAIN, {"speedups": {"net": [2]}}, 422, "must be 1"),
        (
            "PUT",
            MAIN,
            {"mode": "gang", "config": {"mode": "elastic", "queues": [{"weight": 1}]}},
            422,
            "made for elastic",
        ),
        ("POST", f"{MAIN}/jobs", {"gpus": 5}, 422, "could never start"),
        ("POST", f"{MAIN}/jobs", {"gpus": 1, "duration": 1, "work": 1}, 422, "not both"),
        ("POST", f"{MAIN}/jobs", {"gpus": 1, "command": "echo hi"}, 422, "command"),
        ("POST", f"{MAIN}/jobs", {"gpus": 1, "ray_address": "head:1"}, 422, "ray_address"),
        ("POST", f"{MAIN}/jobs", {"gpus": 1, "resources": {"GPU": 1}}, 422, "leave it out"),
        ("POST", f"{MAIN}/quotes", {"gpus": 1, "widths": [1] * 17}, 422, "at most 16"),
        ("POST", f"{MAIN}/studies", None, 409, "at least 20"),
    ],
)
def test_bad_requests_are_told_why(api, method, path, body, status, words):
    assert words in problem(api.client.request(method, path, json=body), status)


def test_commands_are_off_unless_the_operator_turns_them_on(open_api):
    for api in (open_api(), open_api(**WITH_TOKENS)):
        api.client.headers.update(bearer("admin"))
        api.client.put(MAIN, json={"gpus": 4, "backend": "ray"})
        assert "--ray-address" in problem(api.client.post(f"{MAIN}/jobs", json=COMMAND), 403)
        assert api.get(f"{MAIN}/jobs")["total"] == 0


def test_a_caller_with_no_token_neither_sees_nor_cancels_commands(api):
    api.client.put(MAIN, json={"backend": "ray"})
    del api.client.headers["Authorization"]
    assert "needs a token" in problem(api.client.get(f"{MAIN}/jobs/1/logs"), 401)
    assert "needs a token" in problem(api.client.post(f"{MAIN}/jobs/1/cancel"), 401)


@pytest.mark.parametrize(
    ("method", "path", "body", "too_low", "enough", "status"),
    [
        ("PUT", "/main", {"gpus": 8}, "execute", "admin", 200),
        ("DELETE", "/empty", None, "execute", "admin", 204),
        ("POST", "/main/jobs", {"gpus": 1}, "read", "submit", 201),
        ("POST", "/main/jobs/21/reports", {"event": "started"}, "read", "submit", 200),
        ("POST", "/main/jobs/21/cancel", None, "read", "submit", 200),
        ("POST", "/ray/jobs/1/cancel", None, "submit", "execute", 200),
        ("GET", "/ray/jobs/1/logs", None, "submit", "execute", 200),
        ("POST", "/main/studies", {}, "read", "submit", 202),
        ("POST", "/main/history", {"jobs": []}, "read", "submit", 200),
        ("PUT", "/empty/queue", {"jobs": []}, "execute", "admin", 200),
        ("PUT", "/mirror/queue", {"jobs": []}, "read", "submit", 200),
        ("PUT", "/empty/queue/problem", {"problem": "Down."}, "read", "submit", 204),
    ],
)
def test_scopes(open_api, method, path, body, too_low, enough, status):
    api = open_api(**WITH_TOKENS)
    clusters = Clusters(api.database)
    for name, backend in (("main", "advisory"), ("empty", "advisory"), ("ray", "ray")):
        clusters.set_up(name, ClusterRequest(gpus=4, backend=backend))
    clusters.set_up("mirror", ClusterRequest(gpus=4, watched="other"))
    ran = {"gpus": 1, "state": "finished", "started": 0, "ended": 9}
    clusters.add_history("main", JobBatch(jobs=[{"id": n, **ran} for n in range(20)]))
    clusters.submit("main", JobRequest(gpus=1))
    clusters.submit("ray", JobRequest(**COMMAND), may_execute=True)
    refused, allowed = (
        api.client.request(method, f"/v1/clusters{path}", json=body, headers=bearer(scope))
        for scope in (too_low, enough)
    )
    assert f"the {enough} scope" in problem(refused, 403)
    assert allowed.status_code == status, allowed.text


def test_a_submit_token_cannot_make_a_cluster_a_watched_one(open_api):
    api = open_api(**WITH_TOKENS)
    api.client.put(MAIN, json={"gpus": 4}, headers=bearer("admin"))
    api.client.headers.update(bearer("submit"))
    api.client.post(f"{MAIN}/jobs", json={"gpus": 1, "key": "a"})
    refused = api.client.put(f"{MAIN}/queue", json={"scheduler": "pbs", "jobs": []})
    assert "queuetune cluster main --watched pbs" in problem(refused, 403)
    problem(api.client.put(MAIN, json={"watched": "pbs"}), 403)
    ended = {"id": "a", "gpus": 1, "state": "cancelled"}
    api.client.post(f"{MAIN}/history", json={"jobs": [ended]}).raise_for_status()
    assert (api.get(MAIN)["watched"], api.get(f"{MAIN}/jobs/1")["state"]) == (None, "waiting")


def test_an_admin_can_stop_the_mirroring_and_start_it_again(api, cli):
    queue = {"jobs": [{"id": 8, "gpus": 4, "state": "running", "started": 5}, {"id": 9, "gpus": 1}]}
    api.client.put(f"{MAIN}/queue", json=queue).raise_for_status()
    assert "only mirrors" in problem(api.client.put(MAIN, json={"watched": "pbs"}), 409)

    shown = cli("cluster", "main", "--watched", "none", "--db", api.database.url, "--json").json
    assert (shown["watched"], shown["freshness"], shown["gpus_in_use"]) == (None, None, 0)
    assert "has 0" in problem(api.client.get(f"{MAIN}/history"), 409)
    own = api.client.post(f"{MAIN}/jobs", json={"gpus": 4, "duration": 60}).json()
    assert (own["allocation"], own["predicted_jct"]) == (4, 60)
    assert "has no key" in problem(api.client.put(MAIN, json={"watched": "other"}), 409)

    api.client.post(f"{MAIN}/jobs/{own['id']}/cancel")
    api.client.put(MAIN, json={"watched": "other"}).raise_for_status()
    for page in ("/clusters/main", "/clusters/main/jobs/1", f"{MAIN}/eta", f"{MAIN}/metrics"):
        api.client.get(page).raise_for_status()
    api.client.put(f"{MAIN}/queue", json=queue).raise_for_status()
    jobs = api.get(f"{MAIN}/eta")["jobs"]
    assert [(job["id"], job["state"]) for job in jobs] == [("8", "running"), ("9", "waiting")]
    assert api.get(f"{MAIN}/jobs/1")["started"] == 5


def test_adding_never_changes_a_cluster_that_exists(api):
    assert "already" in problem(api.client.put(f"{MAIN}?only_new=true", json={"gpus": 9}), 409)
    assert api.get(MAIN)["gpus"] == 4


def test_a_queue_is_answered_by_id_and_to_prometheus(api):
    jobs = [
        {"id": 811, "gpus": 4, "time_limit": 100, "state": "running"},
        {"id": 812, "gpus": 2, "time_limit": 50, "user": 'a"b'},
        {"id": 813, "gpus": 0},
    ]
    receipt = api.client.put(f"{MAIN}/queue", json={"jobs": jobs}).json()
    assert (receipt["added"], receipt["skipped"][0]["id"]) == (2, "813")
    (job,) = api.get(f"{MAIN}/eta?job=812")["jobs"]
    assert job["predicted_finish"] - job["submitted"] == pytest.approx(150)
    assert "no GPUs" in problem(api.client.get(f"{MAIN}/eta?job=813"), 404)
    text = api.client.get(f"{MAIN}/metrics").text + api.client.get("/metrics").text
    figures = {
        (sample.name, sample.labels.get("user")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    finish = figures["queuetune_job_predicted_finish_timestamp_seconds", 'a"b']
    assert finish == pytest.approx(job["predicted_finish"], abs=1e-3)
    assert figures["queuetune_cluster_gpus_in_use", None] == 4
    assert figures["queuetune_queue_stale", None] == 0
