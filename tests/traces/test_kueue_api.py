"""The watcher beside an API server that is busy, as a small stand-in on loopback plays it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from queuetune.traces.queues import kueue_api
from queuetune.traces.queues.kueue_workloads import GROUP, KueueQueue
from queuetune.traces.queues.queue_state import SchedulerDownError

VERSION = {"groupVersion": f"{GROUP}/v1beta2", "version": "v1beta2"}
GROUPS = {"groups": [{"name": GROUP, "versions": [VERSION], "preferredVersion": VERSION}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query, status, body = parse_qs(url.query), 200, {"items": [], "metadata": {}}
        server.token = self.headers["Authorization"]
        if url.path.rstrip("/") == "/apis":
            body = GROUPS
        elif url.path.endswith("workloads"):
            asked = "watch" if "watch" in query else query.get("continue", ["first"])[0]
            server.asked.append(asked)
            body["metadata"] = {"resourceVersion": "7", "continue": "second" * (asked == "first")}
            status = server.faults[asked].pop() if server.faults.get(asked) else 200
            body = body if asked != "watch" else None
        if status == "reset":
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 429:
            self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.faults, server.pauses, server.retry_after = [], {}, [], "9"
        settings = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
            ],
            "users": [{"name": "u", "user": {"tokenFile": "token"}}],
        }
        (tmp_path / "token").write_text("first")
        (tmp_path / "config").write_text(json.dumps(settings))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        clock = SimpleNamespace(sleep=server.pauses.append, monotonic=lambda: sum(server.pauses))
        monkeypatch.setattr(kueue_api, "time", clock)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("fault", "pauses"), [(429, [9]), ("reset", [])])
def test_a_list_goes_on_at_the_page_that_failed(server, fault, pauses):
    server.faults["second"] = [fault]
    KueueQueue().read(0)
    assert (server.asked, server.pauses) == (["first", "second", "second"], pauses)


@pytest.mark.parametrize(("fault", "lists"), [(429, 1), (503, 1), ("reset", 1), (410, 2)])
def test_only_an_expired_watch_lists_the_workloads_again(server, fault, lists):
    source = KueueQueue()
    source.read(0)
    server.faults["watch"] = [fault]
    source.wait(0)
    source.read(0)
    assert server.asked.count("first") == lists


def test_a_long_pause_is_kept_across_polls(server):
    server.faults["first"], server.retry_after = [429], "200"
    source = KueueQueue()
    for _ in range(2):
        with pytest.raises(SchedulerDownError, match="asks to wait 200 s"):
            source.read(0)
    assert server.asked == ["first"]


def test_a_token_file_is_read_for_each_request(server, tmp_path):
    source = KueueQueue()
    (tmp_path / "token").write_text("second\n")
    source.read(0)
    assert server.token == "Bearer second"
