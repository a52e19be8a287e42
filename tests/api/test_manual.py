"""What the manual says of the service holds for a real server, and so does its own /docs page."""

import os
import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from queuetune.api.settings import ServerSettings
from tests.support.browser import chromium, find_chromium
from tests.support.server import EXAMPLES, TOKEN_ENV, TOKENS, serve

DOCS = EXAMPLES.parent / "docs"


@pytest.fixture(scope="module")
def server(postgres):
    with serve(postgres.new_database(), env=TOKEN_ENV) as running:
        yield running


def test_the_calls_of_the_service_page_run_with_a_submit_token(server, tmp_path):
    if missing := [name for name in ("bash", "curl", "jq", "unzip") if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    section = (DOCS / "service.md").read_text().split("## Call the API")[1].split("\n## ")[0]
    address, *blocks = re.findall(r"```console\n(.*?)```", section, re.DOTALL)
    assert address.startswith("export URL=")
    run = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", "\n".join(blocks)],
        cwd=tmp_path,
        env={**os.environ, "URL": server.url, "TOKEN": TOKENS["submit"], "no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert '"state": "done"' in run.stdout
    assert {"install.sh", "uninstall.sh"} <= {path.name for path in tmp_path.glob("slurm/*")}


def test_broken_http_is_refused_and_the_server_goes_on(server):
    with socket.create_connection(("127.0.0.1", server.client.base_url.port)) as connection:
        connection.sendall(b"GET /a space HTTP/1.1\r\n\r\n")
        assert connection.makefile().readline().startswith("HTTP/1.1 400")
    assert server.get("/healthz")["status"] == "ok"


def test_the_manual_has_every_setting_and_the_default_of_each_limit():
    page = (DOCS / "reference.md").read_text() + (DOCS / "service.md").read_text()
    for name, field in ServerSettings.model_fields.items():
        if not name.startswith(("router", "webhook")):
            rows = [row for row in page.splitlines() if f"`QUEUETUNE_{name.upper()}`" in row]
            assert rows, name
            assert not name.startswith("max_") or f": {field.default:,} |" in rows[0]


def test_a_browser_signs_in_and_tries_a_route_with_nothing_from_outside(server):
    if find_chromium() is None:
        pytest.skip("needs Chromium")
    errors, addresses = [], []
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"{server.url}/docs")
        page.fill("[name=token]", TOKENS["read"])
        page.press("[name=token]", "Enter")
        page.click("#operations-studies-list_studies button")
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"total"', timeout=120_000)
        assert page.evaluate("document.cookie") == ""
    assert errors == []
    assert all(address.startswith((server.url, "data:")) for address in addresses)
