"""A real `queuetune serve` process on loopback, for tests and benchmarks."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2

from queuetune.storage.database import Database
from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SMALL_STUDY = {"gpus": 32, "evaluations": 48, "seed": 1}
TOKENS = {
    scope: f"{scope}-token-for-tests-only" for scope in ("read", "submit", "execute", "admin")
}
TOKEN_ENV = {f"QUEUETUNE_{scope.upper()}_TOKENS": token for scope, token in TOKENS.items()}
# The servers of tests that are not about tokens. A browser visits these signed in.
SIGNED_IN: set[str] = set()


def bearer(scope: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {TOKENS[scope]}"}


def problem(response: httpx2.Response, status: int) -> str:
    """The detail of what must be a problem document with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return str(response.json()["detail"])


class Api:
    """Calls that must succeed."""

    def __init__(self, client: httpx2.Client) -> None:
        self.client = client

    def upload(self, trace: Path, speedups: Path | None = None, **fields: Any) -> int:
        paths = {"file": trace, "speedups": speedups}
        files = {name: (path.name, path.read_bytes()) for name, path in paths.items() if path}
        response = self.client.post("/v1/workloads", files=files, data=fields)
        assert response.status_code == 201, response.text
        return int(response.json()["id"])

    def start_study(self, workload: int, **options: Any) -> int:
        response = self.client.post("/v1/studies", json={"workload": workload, **options})
        assert response.status_code == 202, response.text
        return int(response.json()["id"])

    def get(self, path: str) -> Any:
        response = self.client.get(path)
        assert response.status_code == 200, response.text
        return response.json()

    def finish(self, study: int) -> None:
        """Wait until the study is done."""

        def done() -> bool:
            found = self.get(f"/v1/studies/{study}")
            assert found["state"] not in ("failed", "cancelled"), found
            return bool(found["state"] == "done")

        wait_until(done, timeout=600, pause=0.1)


class Server(Api):
    """`client` sends the admin token of TOKENS."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path, ca: Path | None) -> None:
        self.process = process
        self.log = log
        self.url: str = wait_until(self._announced_url)
        self.client = httpx2.Client(
            base_url=self.url,
            headers=bearer("admin"),
            verify=ssl.create_default_context(cafile=ca),
            timeout=300,
            trust_env=False,
        )

    def records(self) -> list[dict[str, Any]]:
        """The structured log so far."""
        lines = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def kill(self) -> None:
        """kill -9, with no chance to tidy up."""
        self.process.kill()
        self.process.wait()

    def _announced_url(self) -> str | None:
        assert self.process.poll() is None, f"The server stopped:\n{self.log.read_text()}"
        return next((record["url"] for record in self.records() if "url" in record), None)


@contextmanager
def serve(
    database: str, *arguments: object, env: Mapping[str, str] | None = None, ca: Path | None = None
) -> Iterator[Server]:
    """Serve the database at this URL on a free port. `--no-run-studies` starts faster.

    It takes the admin token of TOKENS, unless `env` sets QUEUETUNE_ADMIN_TOKENS.
    """
    command = [sys.executable, "-m", "queuetune", "serve", "--port", "0", "--db", database]
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        process = subprocess.Popen(
            [*command, *map(str, arguments)],
            env={**os.environ, "QUEUETUNE_ADMIN_TOKENS": TOKENS["admin"], **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            server = Server(process, Path(log.name), ca)
            SIGNED_IN.discard(server.url)
            if "QUEUETUNE_ADMIN_TOKENS" not in (env or {}):
                SIGNED_IN.add(server.url)
            with server.client:
                yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
            process.wait()


class LocalApi(Api):
    def __init__(self, client: httpx2.Client, database: Database) -> None:
        super().__init__(client)
        self.database = database


@contextmanager
def serve_here(url: str | Path, **settings: Any) -> Iterator[LocalApi]:
    """The app in this process, with these ServerSettings. Nothing runs its studies.

    Its client is an admin, unless the settings give tokens.
    """
    from fastapi.testclient import TestClient

    from queuetune.api.app import create_app
    from queuetune.api.settings import ServerSettings

    headers = {}
    if not any(name.endswith("_tokens") for name in settings):
        settings["admin_tokens"], headers = TOKENS["admin"], bearer("admin")
    with Database(url) as database:
        app = create_app(database, ServerSettings(run_studies=False, **settings))
        with TestClient(app, base_url="http://localhost", headers=headers) as client:
            yield LocalApi(client, database)
