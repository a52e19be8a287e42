"""Input that no route could use gets a problem document, on both databases alike."""

import json

import pytest

from queuetune.api.middleware.bodies import MAX_BODY_MB, MAX_JSON_DEPTH
from tests.support.server import EXAMPLES, problem

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"gpus": 1,', 400, "line 1 column 11"),
        (b'{"sigma": NaN}', 400, "not valid JSON"),
        (b'{"name": "\\ud800"}', 400, "not valid JSON"),
        (b'{"name": "\xff"}', 400, "UTF-8"),
        (b'{"name": "a\\u0000"}', 422, "NUL"),
        (b'{"\\u0000": 1}', 422, "NUL"),
        (b'{"sigma": 1e999}', 422, "too large"),
        (b"[" * 100 + b"]" * 100, 413, f"{MAX_JSON_DEPTH} levels"),
        (b"[" * 100_000, 400, "recursion limit"),
        (b" " * (MAX_BODY_MB * 10**6 + 1), 413, f"{MAX_BODY_MB} MB"),
        (b"", 422, "The request has no body"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(open_api, body, status, cause):
    response = open_api().client.post("/v1/studies", content=body, headers=JSON)
    assert cause in problem(response, status)


def test_json_without_its_content_type_is_told_the_header(open_api):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    response = open_api().client.post("/v1/studies", content=b"{}", headers=as_curl_sends_it)
    assert "Content-Type: application/json" in problem(response, 415)


def test_each_bad_field_is_named(open_api):
    response = open_api().client.post("/v1/studies", json={"gpus": 0, "sead": 1})
    problem(response, 422)
    assert {error["field"] for error in response.json()["errors"]} == {"gpus", "workload", "sead"}


def test_an_upload_is_limited_whether_or_not_it_declares_its_length(open_api):
    api = open_api(max_upload_mb=1)
    request = api.client.build_request("POST", "/v1/workloads", files={"file": b"0" * 10**6})
    body, headers = request.read(), {"Content-Type": request.headers["content-type"]}
    for content in (body, iter([body])):
        response = api.client.post("/v1/workloads", content=content, headers=headers)
        assert "QUEUETUNE_MAX_UPLOAD_MB" in problem(response, 413)
    assert api.get("/v1/workloads")["total"] == 0


def test_unknown_addresses_and_methods_say_what_there_is(open_api):
    client = open_api().client
    assert "/docs" in problem(client.get("/v1/studies/"), 404)
    response = client.put("/v1/studies/1")
    problem(response, 405)
    assert response.headers["allow"] == "GET, DELETE"


def test_a_browser_gets_its_error_as_a_page_in_which_markup_stays_text(open_api):
    response = open_api().client.get("/", headers={"Accept": "text/html", "Host": "<b>x"})
    assert response.headers["content-type"].startswith("text/html")
    assert "&lt;b&gt;x" in response.text


HOSTILE = ["\0", "a\0b", "\ud800", "\udfff\ud800", "\r\nX-Injected: 1", "'; DROP TABLE studies; --"]


def test_hostile_text_is_refused_or_stored_but_breaks_nothing(open_api, database_url):
    api = open_api(database_url)
    workload = api.upload(EXAMPLES / "jobs.csv", first_jobs=30)
    statuses = set()
    for word in HOSTILE:
        raw = word.encode(errors="surrogatepass")
        escaped = "".join(f"%{byte:02X}" for byte in raw)
        trace = b"job_id,submit_time,gpus,duration,user,model\n" + b"1%s,0,1,5,%s,%s\n" % (
            (raw.replace(b"\r\n", b""),) * 3
        )
        study = json.dumps({"workload": workload, "gpus": 32, "name": word})
        cluster = json.dumps({"gpus": 4, "config": {"queues": [{"name": word, "weight": 1}]}})
        responses = [
            api.client.post("/v1/workloads", files={"file": trace}),
            api.client.post("/v1/workloads", files={"file": trace, "users": (None, raw)}),
            api.client.post(
                "/v1/workloads",
                files={"file": b"submit_time,gpus,duration\n0,1,5\n", "name": (None, raw)},
            ),
            api.client.post("/v1/studies", content=study, headers=JSON),
            api.client.put("/v1/clusters/main", content=cluster, headers=JSON),
            api.client.get(f"/v1/clusters/{escaped}"),
            api.client.get(f"/v1/studies?limit={escaped}"),
            api.client.get("/v1/workloads"),
            api.client.get("/v1/studies"),
        ]
        assert not any("x-injected" in response.headers for response in responses)
        statuses |= {response.status_code for response in responses}
    assert {201, 202, 400, 422} <= statuses
    assert max(statuses) < 500
    assert api.get("/v1/studies")["items"][0]["name"] == HOSTILE[-1]
