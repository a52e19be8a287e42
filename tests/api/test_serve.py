"""`queuetune serve` as an operator meets it: start-up, TLS, logs, metrics and stopping."""

import os
import signal
import socket
import ssl

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from queuetune.api.settings import ServerSettings
from tests.support.certificates import make_certificate
from tests.support.server import EXAMPLES, TOKEN_ENV, TOKENS, problem, serve
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("flags", "environment", "remedy"),
    [
        (["--ray-address", "127.0.0.1:1"], {}, "QUEUETUNE_ADMIN_TOKENS"),
        ([], {"QUEUETUNE_READ_TOKENS": "hunter2"}, "at least 16"),
        ([], {"QUEUETUNE_MAX_UPLOAD_MB": "lots"}, "QUEUETUNE_MAX_UPLOAD_MB"),
        (["--tls-cert", __file__], {}, "--tls-key"),
        (["--tls-cert", __file__, "--tls-key", __file__], {}, "PEM"),
        (["--tls-cert", "missing.pem", "--tls-key", __file__], {}, "missing.pem"),
        (["--router", __file__], {}, "--webhook-cert"),
    ],
)
def test_bad_settings_are_refused_with_the_remedy(cli, monkeypatch, flags, environment, remedy):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    outcome = cli("serve", "--port", 0, *flags)
    assert outcome.code == 2
    assert remedy in outcome.err
    assert "hunter2" not in outcome.err


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "queues.invalid"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(ValueError, match="QUEUETUNE_ADMIN_TOKENS"):
        ServerSettings(listen_host=host)
    assert ServerSettings(listen_host=host, read_tokens=TOKENS["read"]).has_tokens


def test_the_variables_that_kubernetes_sets_for_a_service_do_no_harm(monkeypatch):
    for name in ("QUEUETUNE_PORT", "QUEUETUNE_WEBHOOK_PORT", "QUEUETUNE_DB_PORT"):
        monkeypatch.setenv(name, "tcp://127.0.0.1:80")
    settings = ServerSettings()
    assert (settings.listen_host, settings.listen_port) == ("127.0.0.1", 8000)


def test_a_port_in_use_is_refused(cli, monkeypatch):
    monkeypatch.setenv("QUEUETUNE_ADMIN_TOKENS", TOKENS["admin"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("serve", "--port", taken.getsockname()[1])
    assert outcome.code == 2
    assert "Choose another port" in outcome.err


def test_tls_with_a_certificate_that_is_renewed(tmp_path):
    certificate, key = make_certificate(tmp_path)
    flags = ("--tls-cert", certificate, "--tls-key", key, "--no-run-studies")
    with serve(str(tmp_path / "x.db"), *flags, env=TOKEN_ENV, ca=certificate) as server:
        assert server.url.startswith("https://127.0.0.1:")
        signed_in = server.client.post("/login", data={"token": TOKENS["read"]})
        assert "Secure" in signed_in.headers["set-cookie"]

        def logged(words):
            return any(words in record["message"] for record in server.records())

        def health():
            return httpx2.get(f"{server.url}/healthz", verify=trust, trust_env=False).status_code

        trust = ssl.create_default_context(cafile=certificate)
        key.write_text("half written")
        wait_until(lambda: logged("Keeping the old certificate"))
        assert health() == 200

        make_certificate(tmp_path)
        trust = ssl.create_default_context(cafile=certificate)
        wait_until(lambda: logged("Loaded the new certificate"))
        assert health() == 200


def test_a_server_logs_restarts_its_worker_and_stops_in_order(tmp_path):
    with serve(str(tmp_path / "x.db"), env=TOKEN_ENV) as server:

        def workers():
            return [record["pid"] for record in server.records() if "pid" in record]

        os.kill(wait_until(workers)[0], signal.SIGKILL)
        server.client.get("/v1/studies/9%0A?secret=x", headers={"X-Request-Id": "from-the-proxy"})
        study = server.start_study(server.upload(EXAMPLES / "jobs.csv"), gpus=32, evaluations=9000)
        with server.client.stream("GET", f"/v1/studies/{study}/events") as stream:
            lines = stream.iter_lines()
            next(line for line in lines if '"state":"running"' in line)
            server.process.terminate()
            assert "event: end" not in list(lines)
        assert server.process.wait(60) == 0

        assert len(workers()) == 2
        with pytest.raises(ProcessLookupError):
            os.kill(workers()[1], 0)
        log, records = server.log.read_text(), server.records()
    assert len(log.splitlines()) == len(records)
    assert not any(secret in log for secret in ("secret", TOKENS["admin"], "Traceback"))
    request = next(record for record in records if record.get("request_id") == "from-the-proxy")
    assert (request["path"], request["scope"]) == ("/v1/studies/9%0A", "admin")
    assert f"Released study {study}" in log


def scrape(api):
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    return {
        (sample.name, *(sample.labels[label] for label in sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_count_requests_by_route_and_studies_by_state(finished):
    for path in ("/v1/studies/1", "/v1/studies/1", "/v1/studies/2", "/made-up"):
        finished.client.get(path)
    samples = scrape(finished)
    assert samples["queuetune_http_requests_total", "GET", "/v1/studies/{study}", "200"] == 2
    assert samples["queuetune_http_requests_total", "GET", "/v1/studies/{study}", "404"] == 1
    assert samples["queuetune_http_requests_total", "GET", "none", "404"] == 1
    assert (samples["queuetune_studies", "done"], samples["queuetune_studies", "queued"]) == (1, 0)


def test_the_service_rides_out_a_restart_of_postgresql(open_api, postgres):
    api = open_api(postgres.new_database())
    postgres.stop()
    try:
        problem(api.client.get("/healthz"), 503)
        assert "tester" not in problem(api.client.get("/v1/studies"), 503)
        assert scrape(api)["queuetune_database_up",] == 0
    finally:
        postgres.start()
    assert api.get("/healthz")["status"] == "ok"
    assert scrape(api)["queuetune_database_up",] == 1


def test_a_bug_gives_a_problem_document_that_points_to_the_log(open_api, caplog):
    client = open_api().client
    client.app.get("/v1/bug")(lambda: {}["private detail"])
    response = client.get("/v1/bug")
    assert response.headers["x-request-id"] in problem(response, 500)
    assert "private detail" not in response.text
    assert "private detail" in caplog.text
