"""Tokens, scopes, sign-in, and the checks that keep other sites' pages out."""

import re
import time

import pytest
from fastapi.routing import iter_route_contexts

from queuetune.api.tokens import COOKIE, SESSION_SECONDS, make_cookie
from tests.support.server import EXAMPLES, TOKENS, bearer, problem

WITH_TOKENS = {f"{scope}_tokens": token for scope, token in TOKENS.items()}
BROWSER = {"Accept": "text/html,*/*"}
SCOPES = list(TOKENS)


@pytest.fixture
def guarded(open_api):
    client = open_api(**WITH_TOKENS).client
    client.follow_redirects = False
    return client


def fill(path):
    return re.sub(r"\{.*?\}", "1", path)


def test_every_route_but_the_open_ones_needs_a_token(guarded):
    routes = {
        (method, route.path)
        for route in iter_route_contexts(guarded.app.routes)
        for method in route.methods
    }
    opened = {
        path for method, path in routes if guarded.request(method, fill(path)).status_code != 401
    }
    assert {"/", "/metrics", "/docs", "/v1/studies"} <= {path for _, path in routes}
    assert {path for path in opened if not path.startswith("/static/")} == {
        "/healthz",
        "/login",
        "/logout",
    }


def test_every_operation_enforces_the_scope_that_it_documents(guarded):
    for path, operations in guarded.app.openapi()["paths"].items():
        for method, operation in operations.items():
            if path == "/healthz":
                continue
            needed = max(SCOPES.index(scope) for scope in operation["security"][0]["token"])
            for held, scope in enumerate(SCOPES):
                status = guarded.request(method, fill(path), headers=bearer(scope)).status_code
                assert (status == 403) == (held < needed), (method, path, scope)
            assert method != "delete" or SCOPES[needed] == "admin"


def test_a_read_token_changes_nothing(guarded):
    upload = {"file": (EXAMPLES / "jobs.csv").read_bytes()}
    refused = guarded.post("/v1/workloads", files=upload, headers=bearer("read"))
    assert "submit scope" in problem(refused, 403)
    for action in ("", "/1/cancel", "/1/resume", "/1/extend"):
        problem(guarded.post(f"/v1/studies{action}", json={}, headers=bearer("read")), 403)
    assert guarded.get("/v1/workloads", headers=bearer("read")).json()["total"] == 0


@pytest.mark.parametrize(
    "header", ["Bearer", f"Bearer {TOKENS['read']}x", f"Basic {TOKENS['read']}", b"Bearer \xff"]
)
def test_a_wrong_token_is_refused(guarded, header):
    response = guarded.get("/v1/studies", headers={"Authorization": header})
    assert "does not know that token" in problem(response, 401)
    assert response.headers["www-authenticate"] == "Bearer"


def test_a_scope_may_have_several_tokens_so_that_one_can_be_replaced(open_api):
    client = open_api(read_tokens=f"{'a' * 16}, {'b' * 16}").client
    statuses = [
        client.get("/v1/studies", headers={"Authorization": f"bearer {letter * 16}"}).status_code
        for letter in "abc"
    ]
    assert statuses == [200, 200, 401]


def test_a_browser_signs_in_and_returns_to_the_page_it_asked_for(guarded):
    form = guarded.get("/docs?a=1&b=%CE%B8", headers=BROWSER).headers["location"]
    assert 'name="token"' in guarded.get(form).text
    assert guarded.post(form, data={"token": "wrong"}).status_code == 401
    assert not guarded.cookies

    response = guarded.post(form, data={"token": TOKENS["read"]})
    assert response.headers["location"] == "/docs?a=1&b=%CE%B8"
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert TOKENS["read"] not in cookie
    assert guarded.get("/docs").status_code == 200
    problem(guarded.delete("/v1/studies/1"), 403)

    guarded.post("/logout")
    problem(guarded.get("/docs"), 401)


def test_the_cookie_is_secure_behind_a_proxy_that_takes_tls_off(guarded):
    response = guarded.post(
        "/login", data={"token": TOKENS["read"]}, headers={"Origin": "https://localhost"}
    )
    assert "Secure" in response.headers["set-cookie"]


@pytest.mark.parametrize(
    "elsewhere",
    ["https://other.invalid", "//other.invalid", "/\\other.invalid", "/\t/x", "/\r\nA:"],
)
def test_sign_in_never_leads_to_another_site(guarded, elsewhere):
    response = guarded.post("/login", params={"next": elsewhere}, data={"token": TOKENS["read"]})
    assert response.headers["location"] == "/"


def test_a_copy_of_a_cookie_ends_with_signing_out_on_every_server(guarded, open_api):
    def status(cookie):
        return other.get("/v1/studies", headers={"Cookie": f"{COOKIE}={cookie}"}).status_code

    other = open_api(**WITH_TOKENS).client
    elsewhere, here = (
        browser.post("/login", data={"token": TOKENS["read"]}, follow_redirects=False).cookies[
            COOKIE
        ]
        for browser in (other, guarded)
    )
    assert status(here) == 200
    guarded.post("/logout")
    assert (status(here), status(elsewhere)) == (401, 200)


@pytest.mark.parametrize("headers", [{}, bearer("read")], ids=["alone", "beside a bearer token"])
def test_a_second_sign_in_ends_the_first_cookie(database_url, open_api, headers):
    def sign_in(token):
        sent = {"data": {"token": token}, "headers": headers, "follow_redirects": False}
        return browser.post("/login", **sent).cookies.get(COOKIE)

    def status(cookie):
        return other.get("/v1/studies", headers={"Cookie": f"{COOKIE}={cookie}"}).status_code

    browser, other = (open_api(database_url, **WITH_TOKENS).client for _ in range(2))
    first = sign_in(TOKENS["admin"])
    sign_in("a slip of the hand")
    assert status(first) == 200
    second = sign_in(TOKENS["read"])
    assert (status(first), status(second)) == (401, 200)
    for _ in range(2):
        sent = {"Cookie": f"{COOKIE}={second}", **headers}
        assert other.post("/logout", headers=sent, follow_redirects=False).status_code == 303
    assert status(second) == 401


def test_a_token_that_is_handed_out_does_not_sign_in_from_an_address(guarded):
    response = guarded.get("/login", params={"token": TOKENS["admin"]})
    assert (response.headers["location"], bool(guarded.cookies)) == ("/login", False)


def test_a_cookie_ends_with_its_time_or_its_token(guarded, monkeypatch):
    with monkeypatch.context() as patch:
        long_ago = time.time() - SESSION_SECONDS - 2
        patch.setattr(time, "time", lambda: long_ago)
        expired = make_cookie(TOKENS["read"])
    fresh = make_cookie(TOKENS["read"])
    cookies = {
        fresh: 200,
        expired: 401,
        expired.replace(expired.split(".")[1], fresh.split(".")[1]): 401,
        make_cookie("a token that was withdrawn"): 401,
        "9" * 5000: 401,
    }
    for cookie, status in cookies.items():
        response = guarded.get("/v1/studies", headers={"Cookie": f"{COOKIE}={cookie}"})
        assert response.status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.invalid"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_sites_page_can_neither_read_nor_change(finished, headers):
    for method in ("GET", "DELETE", "OPTIONS"):
        response = finished.client.request(method, "/v1/studies/1", headers=headers)
        assert "another site" in problem(response, 403)
        assert "access-control-allow-origin" not in response.headers
    assert finished.get("/v1/studies/1")["state"] == "done"


def test_our_own_pages_and_links_from_elsewhere_are_let_in(open_api):
    client = open_api().client
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/docs", headers=link).status_code == 200
    assert client.get("/v1/studies", headers={"Origin": "http://localhost"}).status_code == 200


def test_a_name_that_was_pointed_at_loopback_is_refused(open_api):
    client = open_api(allowed_hosts="Queues.invalid").client

    def status(host):
        return client.get("/v1/studies", headers={"Host": host}).status_code

    assert {status(h) for h in ("localhost:1", "127.0.0.1", "[::1]:80", "queues.invalid")} == {200}
    assert {status(h) for h in ("other.invalid", "localhost.other.invalid", "[", "")} == {421}


def test_beyond_loopback_any_name_serves_until_some_are_listed(open_api):
    headers = {"Host": "queuetune.ml.svc", **bearer("read")}
    exposed = {"listen_host": "0.0.0.0", **WITH_TOKENS}
    assert open_api(**exposed).client.get("/v1/studies", headers=headers).status_code == 200
    listed = open_api(allowed_hosts="queues.invalid", **exposed).client
    assert "QUEUETUNE_ALLOWED_HOSTS" in problem(listed.get("/v1/studies", headers=headers), 421)


@pytest.mark.parametrize("path", ["/healthz", "/login", "/v1/studies", "/nowhere"])
def test_every_response_has_the_security_headers(guarded, path):
    headers = guarded.get(path).headers
    assert "default-src 'self';" in headers["content-security-policy"]
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"
    assert headers["cache-control"] == "no-store"
