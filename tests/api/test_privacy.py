"""A private cluster tells users of its load and their own jobs, and of nobody else's."""

import re
import time

import pytest
from fastapi.routing import iter_route_contexts

from queuetune.api.tokens import COOKIE, make_cookie
from queuetune.base.own_token import proof
from queuetune.base.user_tokens import Holder
from queuetune.scheduler.job import JobRequest, Report
from queuetune.storage.workloads import add_workload
from queuetune.traces.queues.queue_state import QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from tests.api.changes import six_jobs
from tests.support.server import TOKENS, bearer, problem, serve, serve_here

WITH_TOKENS = {f"{scope}_tokens": token for scope, token in TOKENS.items()}
MAIN = "/v1/clusters/main"
# It is in each text that belongs to another user: their name, and their jobs' ids and reasons.
SECRET = "zz9"
BO = {"user": f"bo-{SECRET}", "name": f"plan-{SECRET}", "account": f"lab-{SECRET}"}
BO |= {"qos": f"grant-{SECRET}", "partition": f"owned-{SECRET}"}
ADA = {"user": "ada", "name": "mine", "account": "vision"}
SITE = {
    "gpus": 8,
    "accounts": {one["account"]: {"users": {one["user"]: {}}} for one in (ADA, BO)},
    "limits": {"users": {BO["user"]: {"jobs": 5}}, "accounts": {BO["account"]: {"gpus": 8}}},
}
CHANGE = {"site": {"limits": {"users": {BO["user"]: {"jobs": 6}}}}}

# A route that a read token may call on a private server is either here, or names a cluster.
WITHOUT_A_CLUSTER = {
    *("/healthz", "/metrics", "/login", "/logout", "/openapi.json", "/clusters", "/v1/clusters"),
    *("/docs", "/docs/start.js", "/docs/swagger-ui.css", "/docs/swagger-ui-bundle.js"),
    "/static/{version}/{name:path}",
}
QUERIES = [
    {},
    {"state": "ended"},
    *({name: BO["user"]} for name in ("user", "q")),
    *({name: f"{SECRET}-{n}"} for name in ("job", "q") for n in ("held", "running", "wide")),
    {"job": f"{SECRET}-running", "user": BO["user"]},
    {"job": "1"},
]
BODIES = {
    "quotes": [
        {"gpus": 8, "time_limit": 60, "widths": [4]},
        {"gpus": 8, "time_limit": 60, **BO},
        {"gpus": 8, "time_limit": 60, "account": BO["account"]},
        *({"gpus": 1, "time_limit": 60, x: "none"} for x in ("account", "qos", "partition")),
        *({"gpus": 1, "time_limit": 60, "dependencies": [id_]} for id_ in range(1, 9)),
    ],
    "follow-up": [{"workload": 1}],
    "snapshots": [{"jobs": [{"id": 1, "gpus": 1, **BO}]}],
}


def token_of(user, cluster="main", made_with="submit"):
    return Holder(cluster, user).token(TOKENS[made_with])


def signed(token):
    return {"Authorization": f"Bearer {token}"}


def mirror(clusters, clock):
    """Cluster `main`. Jobs 1 and 2 have ended, and one of them is Ada's."""
    clusters.set_up("main", ClusterRequest.parse({"site": SITE, "private": True}))
    clusters.set_up("main", ClusterRequest.parse({"config": CHANGE}))
    job = {"gpus": 4, "time_limit": 3600, "submitted": clock[0]}
    first = [job | BO | {"id": f"{SECRET}-old"}, job | ADA | {"id": "100"}]
    ended = {"state": "finished", "started": clock[0] + 5, "ended": clock[0] + 9}
    job |= {"submitted": clock[0] + 9}
    later = [
        job | BO | {"id": f"{SECRET}-running", "gpus": 8, "state": "running"},
        job | BO | {"id": f"{SECRET}-held", "state": "held", "reason": "JobHeldUser"},
        job | BO | {"id": f"{SECRET}-next", "after": [f"{SECRET}-held"]},
        job | ADA | {"id": "101"},
        job | ADA | {"id": "102", "after": [f"{SECRET}-next"], "reason": "Dependency"},
        job | ADA | {"id": "103", "after": ["102"], "reason": "Dependency"},
        job | BO | {"id": f"{SECRET}-wide", "gpus": 99},
    ]
    clusters.take_queue("main", QueueState.parse({"jobs": first, "scheduler": "slurm"}))
    clock[0] += 10
    queue = {"jobs": [one | ended for one in first] + later, "scheduler": "slurm"}
    queue |= {"problem": f"Cannot read {SECRET}.", "skipped": [{"id": 7, "reason": SECRET}]}
    clusters.take_queue("main", QueueState.parse(queue))


def schedule(clusters):
    """Cluster `own`, which decides for itself. Ada's jobs 3 and 4 fail because of Bo's job 2."""
    clusters.set_up("own", ClusterRequest(gpus=8, private=True))
    for whose, after in ((BO, []), (BO, []), (ADA, [2]), (ADA, [3]), (BO, []), (ADA, [])):
        clusters.submit("own", JobRequest(gpus=8, duration=60, dependencies=after, **whose))
    for job, event in ((1, "started"), (1, "finished"), (2, "started")):
        clusters.report("own", job, Report(event=event))
    clusters.report("own", 2, Report(event="failed", reason=f"No file {SECRET}."))
    for after in ([5], [6]):
        clusters.submit("own", JobRequest(gpus=1, duration=60, dependencies=after, **ADA))


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Its tests change nothing."""
    with serve_here(tmp_path_factory.mktemp("private") / "api.db", **WITH_TOKENS) as api:
        clock = [time.time() - 20]
        clusters = Clusters(api.database, lambda: clock[0])
        mirror(clusters, clock)
        schedule(clusters)
        add_workload(api.database, six_jobs(), SECRET)
        api.client.follow_redirects = False
        yield api


def as_ada(api, path, body=None, cluster="main"):
    headers = signed(token_of("ada", cluster))
    return api.client.request("POST" if body else "GET", path, json=body, headers=headers)


def requests_of(method, route, cluster):
    for job in range(1, 9) if "{job}" in route else [1]:
        path = re.sub(r"\{.*?\}", "1", route.replace("{name}", cluster).replace("{job}", str(job)))
        if method != "GET":
            yield from ((path, {}, body) for body in BODIES.get(path.rpartition("/")[2], [{}]))
        else:
            varied = "{name}" in route and "{job}" not in route
            yield from ((path, query, None) for query in (QUERIES if varied else [{}]))


def told(response, *sent):
    """Whether it holds a secret that the caller did not already know, by having sent it."""
    text = response.text + str(response.headers)
    known = re.findall(rf"[\w-]*{SECRET}[\w-]*", str(sent))
    # She wrote this id into her own job's dependency, and the job's `spec` repeats it.
    text = text.replace(f'"after":["{SECRET}-next"]', "")
    return any(x not in known for x in re.findall(rf"[\w-]*{SECRET}[\w-]*", text))


@pytest.mark.parametrize("cluster", ["main", "own"])
@pytest.mark.parametrize("user", [None, "ada"], ids=["a shared token", "a user's token"])
def test_no_route_tells_of_another_users_jobs(api, cluster, user):
    headers = signed(token_of(user, cluster)) if user else bearer("read")
    routes = {
        (x, one.path) for one in iter_route_contexts(api.client.app.routes) for x in one.methods
    }
    revealing = set()
    for method, route in sorted(routes):
        statuses = set()
        for path, query, body in requests_of(method, route, cluster):
            asked = {"method": method, "url": path, "params": query, "json": body}
            response = api.client.request(**asked, headers=headers)
            assert not told(response, query, body), (asked, response.text)
            assert response.status_code < 500, asked
            statuses.add(response.status_code)
        refused = statuses <= {403} or (route, statuses) == ("/", {303})
        if refused or route in WITHOUT_A_CLUSTER:
            continue
        assert "/clusters/{name}" in route, f"{route} is open to users, or needs a body in BODIES."
        answers = [
            (
                api.client.request(method, path, params=query, json=body, headers=bearer("submit")),
                query,
                body,
            )
            for path, query, body in requests_of(method, route, cluster)
        ]
        answered = any(one[0].is_success for one in answers)
        assert answered, f"Give {method} {route} a request that it answers, in QUERIES or BODIES."
        if any(told(*one) for one in answers):
            revealing.add(route.partition("{name}")[2])
    # So the secrets were there to be found.
    assert {"", "/accuracy", "/metrics"} <= revealing
    assert not user or {"/eta", "/jobs", "/jobs/{job}"} <= revealing


def test_a_user_gets_the_operators_times_for_their_own_jobs(api):
    own = as_ada(api, f"{MAIN}/eta").json()
    full = api.client.get(f"{MAIN}/eta?user=ada", headers=bearer("admin")).json()
    assert [job["id"] for job in own["jobs"]] == ["101", "102", "103"]
    assert own["jobs"][0]["p90_finish"] == pytest.approx(full["jobs"][0]["p90_finish"], abs=60)
    assert own["jobs"][1]["why"] == "It depends on another user's job."
    assert as_ada(api, f"{MAIN}/jobs").json()["total"] == 4
    assert [job["name"] for job in as_ada(api, f"{MAIN}/accuracy").json()["jobs"]] == ["mine"]
    assert 'job_id="101"' in as_ada(api, f"{MAIN}/metrics").text
    assert "3 unfinished jobs of yours" in as_ada(api, "/clusters/main").text
    assert as_ada(api, "/").headers["location"] == "/clusters/main"


def test_reasons_name_only_the_users_own_jobs(api):
    listed = as_ada(api, "/v1/clusters/own/jobs", cluster="own").json()["items"]
    jobs = {job["id"]: job for job in listed}
    assert jobs[3]["reason"] == "It ended along with another user's job."
    assert jobs[4]["reason"] == "It depends on job 3, which failed."
    assert (jobs[6]["waiting_for"]["jobs"], jobs[7]["open_dependencies"]) == ([], [])
    assert jobs[7]["waiting_for"]["message"] == "It depends on another user's job."
    assert jobs[8]["waiting_for"]["message"] == "It depends on job 6."
    quote = as_ada(api, "/v1/clusters/own/quotes", {"gpus": 8, "widths": [4]}, "own").json()
    assert set(quote["waiting_for"]["jobs"] + quote["alternatives"][0]["waiting_for"]["jobs"]) == {
        6
    }


def test_another_users_job_looks_like_one_that_does_not_exist(api):
    def answer(path, job, body=None):
        return problem(as_ada(api, path.format(job), body), 404).replace(str(job), "JOB")

    keys = (f"{SECRET}-running", f"{SECRET}-wide", 7, 999)
    assert len({answer(MAIN + "/eta?job={}", job) for job in keys}) == 1
    assert answer(MAIN + "/jobs/{}", 3) == answer(MAIN + "/jobs/{}", 999)
    quotes = {answer(f"{MAIN}/quotes", x, {"gpus": 1, "dependencies": [x]}) for x in (3, 999)}
    assert len(quotes) == 1


def test_a_quote_is_for_the_tokens_user_or_for_nobody(api):
    def quote(headers, **job):
        body = {"gpus": 1, "time_limit": 60, **job}
        return api.client.post(f"{MAIN}/quotes", json=body, headers=headers)

    ada, shared = signed(token_of("ada")), bearer("read")
    assert quote(shared).is_success
    assert quote(ada, user="ada", account="vision").is_success
    assert "for ada alone" in problem(quote(ada, user=BO["user"]), 403)
    assert "not known to use" in problem(quote(ada, account=BO["account"]), 403)
    for claim in ({"user": "ada"}, {"account": "vision"}):
        assert "token of your own" in problem(quote(shared, **claim), 403)


def test_a_shared_token_sees_the_load_and_is_told_how_to_see_more(api):
    def get(path):
        return api.client.get(path, headers=bearer("read"))

    assert (get(MAIN).json()["gpus_in_use"], get(MAIN).json()["site"]) == (8, None)
    assert 'queuetune_cluster_running_jobs{cluster="main"} 1.0' in get(f"{MAIN}/metrics").text
    assert "token of your own" in problem(get(f"{MAIN}/eta?user=ada"), 403)
    assert "token of your own" in get("/clusters/main").text
    for_other = signed(token_of("ada", "own"))
    assert "names none" in problem(api.client.get(f"{MAIN}/eta", headers=for_other), 403)


def test_only_an_operators_token_makes_a_users(api, open_api):
    def status(token, client=api.client):
        return client.get("/v1/clusters", headers=signed(token)).status_code

    good = token_of("ada")
    assert {status(token_of("ada", made_with=x)) for x in ("submit", "execute", "admin")} == {200}
    from_user = Holder("main", BO["user"]).token(good)
    bad = (good.replace("ada", "adb"), good[:-1], "main:ada:", from_user)
    assert {status(x) for x in (*bad, token_of("ada", made_with="read"))} == {401}
    twice = open_api(read_tokens=TOKENS["submit"], submit_tokens=TOKENS["submit"])
    assert status(good, twice.client) == 401
    assert status(good, open_api(admin_tokens=TOKENS["admin"]).client) == 401
    # Anybody can have a server sign a challenge with its own token.
    assert proof(TOKENS["submit"], "main:ada", "localhost", 80) not in good


@pytest.mark.parametrize("user", ["ada", "a:b c%41;é"])
def test_a_browser_stays_the_user_who_signed_in(api, user):
    response = api.client.post("/login", data={"token": token_of(user)})
    cookie = response.cookies[COOKIE]
    api.client.cookies.clear()

    def get(cookie):
        return api.client.get(f"{MAIN}/eta?user=x", headers={"Cookie": f"{COOKIE}={cookie}"})

    assert f"for {user} alone" in problem(get(cookie), 403)
    session = cookie.rpartition(":")[2]
    for changed in (session, f"main:x:{session}", make_cookie(TOKENS["read"] + "x")):
        problem(get(changed), 401)
    api.client.post("/logout", headers={"Cookie": f"{COOKIE}={cookie}"})
    problem(get(cookie), 401)


def test_studies_stay_closed_until_no_private_job_is_left(database_url, open_api):
    api = open_api(database_url, **WITH_TOKENS)
    api.client.headers.update(bearer("admin"))

    def read(path="/v1/workloads"):
        return api.client.get(path, headers=bearer("read"))

    api.client.put("/v1/clusters/open", json={"gpus": 4})
    api.client.post("/v1/clusters/open/jobs", json={"gpus": 1, **BO})
    add_workload(api.database, six_jobs())
    for private, status in ((True, 403), (False, 200), (True, 403)):
        api.client.put(MAIN, json={"gpus": 4, "private": private}).raise_for_status()
        assert read().status_code == read(f"{MAIN}/jobs").status_code == status
        assert read("/v1/clusters/open/eta").json()["jobs"][0]["user"] == BO["user"]
    api.client.delete(MAIN).raise_for_status()
    assert "up to number 1" in problem(read(), 403)
    api.client.delete("/v1/workloads/1").raise_for_status()
    assert read().is_success


def test_the_commands_make_and_use_a_token_on_a_server_that_was_given_none(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "operator"))
    none = {"QUEUETUNE_ADMIN_TOKENS": ""}
    with serve(f"sqlite:///{tmp_path}/own.db", "--no-run-studies", env=none) as server:
        monkeypatch.setenv("QUEUETUNE_SERVER", server.url)
        assert "It is private" in cli("cluster", "main", "--gpus", 4, "--private").out
        for user in ("ada", BO["user"]):
            assert cli("submit", "main", "--duration", "1h", "--user", user).code == 0
        token = cli("cluster", "main", "--token-for", "ada").out.strip()
        in_address = server.client.get("/login", params={"token": token})
        assert (in_address.headers["location"], bool(in_address.cookies)) == ("/login", False)

        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "ada"))
        assert "needs a token" in cli("eta", "--cluster", "main").err
        monkeypatch.setenv("QUEUETUNE_TOKEN", token)
        assert [x["user"] for x in cli("eta", "--cluster", "main", "--json").json["jobs"]] == [
            "ada"
        ]
        for command in ("cluster main", "clusters", "jobs main", "quote main --duration 1h"):
            outcome = cli(*command.split())
            assert (outcome.code, SECRET in outcome.out) == (0, False), outcome.err
        assert "is private" in cli("cluster", "main", "--history-out", tmp_path / "x.csv").err
        assert "cannot make another" in cli("cluster", "main", "--token-for", BO["user"]).err

        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "operator"))
        monkeypatch.delenv("QUEUETUNE_TOKEN")
        assert cli("cluster", "main", "--no-private", "--json").json["private"] is False
