import base64
import json

import pytest
from starlette.testclient import TestClient

from queuetune.api.webhook import MAX_REVIEW_BYTES, create_webhook_app
from queuetune.base.errors import InputError
from queuetune.usecases.fronts.export import write_export
from tests.exporters.samples import NAMES, exported, job
from tests.support.server import problem


@pytest.fixture
def webhook(tmp_path):
    write_export(exported("volcano"), tmp_path)
    with TestClient(create_webhook_app(tmp_path / "router.json")) as client:
        yield client


def review(webhook, manifest, operation="CREATE"):
    """The patch, and the warnings."""
    request = {"uid": "7", "operation": operation, "object": manifest}
    response = webhook.post("/route", json={"request": request}).json()["response"]
    assert (response["uid"], response["allowed"]) == ("7", True)
    patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
    return {step["path"]: step["value"] for step in patch}, response.get("warnings", [])


def test_only_new_jobs_are_routed(webhook):
    manifest = job("Volcano Job", estimate="1m")
    assert review(webhook, manifest) == ({"/spec/queue": NAMES[0]}, [])
    assert review(webhook, manifest, "UPDATE") == ({}, [])
    assert review(webhook, {"kind": "Pod"}) == ({}, [])


def test_a_job_that_cannot_be_read_is_still_admitted(webhook):
    patch, warnings = review(webhook, job("Volcano Job", estimate="soon"))
    assert patch == {"/spec/queue": NAMES[2]}
    assert "such as 90m" in warnings[0]
    patch, warnings = review(webhook, job(pods="two"))
    assert not patch
    assert "spec.parallelism" in warnings[0]


def test_a_new_export_takes_over_and_a_broken_one_does_not(webhook, tmp_path):
    write_export(exported("volcano", prefix="new"), tmp_path)
    assert review(webhook, job("Volcano Job"))[0] == {"/spec/queue": "new-2-large"}
    (tmp_path / "router.json").write_text("{")
    assert review(webhook, job("Volcano Job"))[0] == {"/spec/queue": "new-2-large"}
    with pytest.raises(InputError, match="not a router file"):
        create_webhook_app(tmp_path / "router.json")


def test_it_does_nothing_else(webhook):
    for path in ("/", "/docs", "/metrics", "/v1/studies"):
        assert webhook.get(path).status_code == 404
    assert webhook.get("/route").status_code == 405
    for body in (b"{", b"[]", b"[" * 100_000, b'{"request": {"uid": 1}}'):
        assert "AdmissionReview" in problem(webhook.post("/route", content=body), 400)
    problem(webhook.post("/route", content=b" " * (MAX_REVIEW_BYTES + 1)), 413)
