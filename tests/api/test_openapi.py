"""The server keeps to its OpenAPI document.

QUEUETUNE_FUZZ_THOROUGHLY=1 makes schemathesis try every boundary, which takes minutes.
"""

import os
import re
import subprocess
import sys

from queuetune.usecases.live.histories import MIN_JOBS_TO_RETUNE
from queuetune.usecases.searching.worker import Worker
from tests.support.server import EXAMPLES, TOKEN_ENV, TOKENS, serve, serve_here

QUICK = ("--phases", "examples,fuzzing", "--max-examples", "4")
THOROUGH = ("--phases", "examples,coverage,fuzzing", "--max-examples", "40")
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def test_every_example_of_a_request_works(open_api):
    tried, api = 0, open_api()
    seed(api)
    for path, operations in api.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            assert operation["description"], path
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            for title, example in body.get("examples", {}).items():
                name = "mirror" if "/queue" in path else "main"
                address = path.format(study=1, point=1, name=name, job=1)
                response = api.client.request(method, address, json=example["value"])
                assert response.is_success, (path, title, response.text)
                tried += 1
    assert tried > 10


def seed(api):
    """Three finished studies, later jobs, and a cluster with enough finished jobs to search on."""
    workload = api.upload(EXAMPLES / "sacct.txt", first_jobs=250)
    api.upload(EXAMPLES / "sacct.txt", since="2025-03-18")
    api.upload(EXAMPLES / "jobs.csv", first_jobs=20, name="to delete")
    for _ in range(3):
        api.start_study(workload, gpus=32, evaluations=4, site="none")
        Worker(api.database).run_next()
    api.client.put("/v1/clusters/main", json={"gpus": 8, "config": 1}).raise_for_status()
    api.client.put("/v1/clusters/mirror", json={"gpus": 8}).raise_for_status()
    for job in range(1, MIN_JOBS_TO_RETUNE + 4):
        api.client.post("/v1/clusters/main/jobs", json={"gpus": 2, "duration": 600})
        for event in ("started", "finished") if job > 3 else ():
            report = f"/v1/clusters/main/jobs/{job}/reports"
            api.client.post(report, json={"event": event}).raise_for_status()


def test_schemathesis_finds_no_server_error_and_no_mismatch(database_url, tmp_path):
    with serve_here(database_url) as api:
        seed(api)
    roomy = {"QUEUETUNE_MAX_QUEUED_STUDIES": "100000", **TOKEN_ENV}
    with serve(database_url, "--no-run-studies", env=roomy) as server:
        # The server keeps the document. On a busy machine, Schemathesis would not wait for it.
        paths = server.get("/openapi.json")["paths"]
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {TOKENS['admin']}", "--checks", CHECKS),
            *(THOROUGH if os.environ.get("QUEUETUNE_FUZZ_THOROUGHLY") else QUICK),
            *("--seed", "1", "--suppress-health-check", "all", "--no-shrink"),
            *("--generation-database", "none", "--request-timeout", "300"),
        ]
        hooks = {"SCHEMATHESIS_HOOKS": "tests.api.fuzz_hooks", "PYTHONPATH": str(EXAMPLES.parent)}
        run = subprocess.run(
            command, cwd=tmp_path, env=os.environ | hooks, capture_output=True, text=True
        )
        bugs = {record["exception"][-900:] for record in server.records() if "exception" in record}
        answered = re.findall(
            r'requests_total\{method="(\w+)",route="(.*?)",status="2',
            server.client.get("/metrics").text,
        )
    print(run.stdout)
    assert not bugs, "\n\n".join(bugs)
    assert run.returncode == 0, run.stderr
    # Refusals alone would prove little.
    operations = {(method.upper(), path) for path in paths for method in paths[path]}
    assert operations - set(answered) == set()
