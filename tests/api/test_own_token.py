"""A server that is given no tokens lets in only the user who started it."""

import os
import re
import stat
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from queuetune.base.own_token import CHALLENGE_HEADER, PROOF_HEADER, own_token
from tests.support.browser import chromium, find_chromium
from tests.support.server import problem, serve
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(autouse=True)
def token_file(data, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(data))
    return data / "queuetune" / "token"


@contextmanager
def serve_with_no_tokens(data):
    env = {"XDG_DATA_HOME": str(data), "QUEUETUNE_ADMIN_TOKENS": ""}
    with serve(str(data / "x.db"), "--no-run-studies", env=env) as server:
        del server.client.headers["Authorization"]
        yield server


@pytest.fixture(scope="module")
def server(data):
    with serve_with_no_tokens(data) as running:
        yield running


def printed_address(server):
    return wait_until(lambda: re.search(r"http\S+token=\w+", server.log.read_text()))[0]


def test_other_users_are_kept_out(server, token_file):
    problem(server.client.get("/v1/studies"), 401)
    problem(server.client.put("/v1/clusters/main", json={"gpus": 4}), 401)
    for guess in ("", "0" * 64):
        assert "set-cookie" not in server.client.get("/login", params={"token": guess}).headers
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (token_file, token_file.parent)]
    assert modes == [0o600, 0o700]
    assert list(token_file.parent.iterdir()) == [token_file]


def test_the_printed_address_signs_in_and_leaves_the_token_nowhere(server, token_file):
    if find_chromium() is None:
        pytest.skip("needs Chromium")
    token = token_file.read_text().strip()
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(server.url)
        assert "queuetune/token" in page.inner_text("form")
        page.goto(printed_address(server))
        assert page.url == f"{server.url}/"
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        assert page.request.put(f"{server.url}/v1/clusters/lab", data={"gpus": 4}).ok
        kept = [page.content(), page.evaluate("document.referrer"), page.context.cookies()]
    arguments = Path(f"/proc/{server.process.pid}/cmdline").read_text()
    assert token not in str([kept, server.records(), arguments])
    assert server.log.read_text().count(token) == 1


def test_a_later_server_takes_the_same_token_and_sign_ins(server, data, token_file):
    signed_in = httpx2.get(printed_address(server), trust_env=False)
    cookie = {"Cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    token = {"Authorization": f"Bearer {token_file.read_text().strip()}"}
    with serve_with_no_tokens(data) as later:
        for headers in (cookie, token):
            assert later.client.get("/v1/studies", headers=headers).status_code == 200


def test_servers_that_start_together_agree_on_one_token(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    together = threading.Barrier(8)

    def start(_):
        together.wait()
        return own_token()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(start, range(8)))) == 1


@contextmanager
def other_program(server):
    """Listens on another port, passes challenges on to the server, and keeps what it is sent."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            heard.append(str(self.headers))
            challenge = {CHALLENGE_HEADER: self.headers.get(CHALLENGE_HEADER, "x")}
            passed_on = server.client.head("/login", headers=challenge).headers[PROOF_HEADER]
            self.send_response(200 if self.command == "HEAD" else 401)
            self.send_header(PROOF_HEADER, passed_on)
            self.end_headers()

        do_HEAD = do_GET = answer  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", heard
        finally:
            listener.shutdown()


def test_the_owners_commands_send_the_token_to_their_server_alone(
    server, token_file, cli, monkeypatch
):
    with other_program(server) as (other, heard):
        monkeypatch.setenv("http_proxy", other)
        monkeypatch.setenv("no_proxy", "")
        for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
            assert cli("cluster", "mine", "--gpus", 4, "--server", url, "--json").json["gpus"] == 4
        assert heard == []
        refused = cli("clusters", "--server", other)
    assert (refused.code, "QUEUETUNE_TOKEN" in refused.err, len(heard)) == (2, True, 2)
    assert token_file.read_text().strip() not in str(heard)


def test_a_given_token_comes_before_the_owners(server, cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("QUEUETUNE_TOKEN", "of another server")
    assert "does not know that token" in cli("clusters", "--server", server.url).err


@pytest.mark.parametrize("output", ["a file that others can read", "the journal"])
def test_the_token_is_not_printed_into(output, token_file):
    command = [sys.executable, "-m", "queuetune", "serve", "--port", "0", "--no-run-studies"]
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        log, env = Path(file.name), dict(os.environ)
        if output == "the journal":
            env["JOURNAL_STREAM"] = f"{log.stat().st_dev}:{log.stat().st_ino}"
        else:
            log.chmod(0o644)
        with subprocess.Popen(command, stdout=file, stderr=file, env=env) as process:
            try:
                wait_until(lambda: process.poll() is not None or "Sign in" in log.read_text())
            finally:
                process.terminate()
        assert str(token_file) in log.read_text()
        assert token_file.read_text().strip() not in log.read_text()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.chmod(0o640), "open to other users"),
        (lambda path: path.write_text(""), "does not hold a token"),
        (lambda path: (path.unlink(), path.parent.rmdir(), path.parent.touch()), "Cannot keep"),
    ],
)
def test_a_token_that_cannot_be_kept_safe_stops_the_server(
    cli, tmp_path, monkeypatch, spoil, words
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    own_token()
    spoil(tmp_path / "queuetune" / "token")
    outcome = cli("serve", "--port", 0)
    assert outcome.code == 2
    assert words in outcome.err
    assert "QUEUETUNE_ADMIN_TOKENS" in outcome.err
