"""The pages of live clusters, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from queuetune.base.user_tokens import Holder
from queuetune.storage.database import Database
from queuetune.usecases.fronts.results import get_front
from tests.dashboards.history import live_through
from tests.dashboards.visitor import (
    MARKUP,
    assert_fits,
    assert_markup_is_inert,
    hover_over,
    pressed,
    trace,
    until_answered,
)
from tests.support.server import TOKENS, serve


@pytest.fixture(scope="module")
def server(study_url):
    with serve(study_url, "--no-run-studies") as running:
        yield running


def test_a_new_cluster_quotes_follows_and_cancels_jobs(server, visit):
    visitor = visit(server.url, "/clusters")
    page = visitor.page
    page.get_by_label("Name", exact=True).fill("lab")
    page.get_by_label("GPUs", exact=True).fill("8")
    page.get_by_role("button", name="Add the cluster").click()
    expect(page.get_by_text("No job is running or waiting")).to_be_visible()

    job = {"gpus": 8, "duration": 10 * 86400, "name": "long"}
    server.client.post("/v1/clusters/lab/jobs", json=job).raise_for_status()
    expect(page.locator("#jobs tbody tr")).to_contain_text("in 10d")
    page.get_by_label("Hours of run time").fill("48")
    page.get_by_role("button", name="Get a quote").click()
    expect(page.locator("#quoted b").first).to_have_text("12d")

    page.get_by_label("Other GPU counts").fill("2, 4")
    page.get_by_role("button", name="Get a quote").click()
    expect(page.locator("#quoted tbody td:nth-child(4)")).to_have_text(["12d", "11d", "10d 12h"])
    page.get_by_label("GPUs", exact=True).fill("9")
    page.get_by_role("button", name="Get a quote").click()
    expect(page.locator("#quote [role=alert]")).to_contain_text("could never run")
    expect(page.locator("#quote [role=alert] code")).to_have_count(0)
    expect(page.locator("#quoted")).to_be_empty()
    visitor.forgive(422)

    server.client.post("/v1/clusters/lab/jobs", json={"gpus": 1, "dependencies": [1]})
    expect(page.locator("#jobs tbody tr")).to_have_count(2)
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    # The table changes while the button is down.
    with pressed(page.get_by_label("Cancel job 1")):
        server.client.post("/v1/clusters/lab/jobs/1/reports", json={"event": "started"})
        until_answered(page, "pill running")
        assert page.locator("#jobs .pill.running").count() == 0
    expect(page.locator("#ended tbody .pill")).to_have_text(["failed", "cancelled"])
    assert "also ends the 1 job" in asked[0]

    page.get_by_role("link", name="Clusters").click()
    page.get_by_label("Name", exact=True).fill("lab")
    page.get_by_label("GPUs", exact=True).fill("64")
    page.get_by_role("button", name="Add the cluster").click()
    expect(page.get_by_role("alert")).to_contain_text("already")
    visitor.forgive(409)
    assert server.get("/v1/clusters/lab")["gpus"] == 8


def test_a_user_finds_a_job_of_a_watched_queue(server, visit):
    server.client.put("/v1/clusters/hpc", json={"gpus": 4})
    jobs = [{"id": n, "gpus": 4, "time_limit": 3600, "user": "bo"} for n in range(100, 140)]
    jobs[-1] |= {"state": "running"}
    jobs[1] |= {"user": MARKUP, "name": MARKUP, "reason": f"Wait {MARKUP}"}
    # With a reason that is not known, it has times only from its scheduler's own start.
    jobs[1] |= {"scheduler_start": time.time() + 600}
    queue = {"jobs": jobs, "scheduler": "slurm", "problem": "sacct is down."}
    server.client.put("/v1/clusters/hpc/queue", json=queue).raise_for_status()

    assert "26 to 40" in server.client.get("/clusters/hpc?offset=500").text
    for missing in ("/clusters/none", "/clusters/hpc/jobs/999"):
        error = server.client.get(missing, headers={"Accept": "text/html"})
        assert (error.status_code, "with: queuetune" in error.text) == (404, False)

    page = visit(server.url, "/clusters/hpc", width=380).page
    expect(page.locator("#heading")).to_contain_text("sacct is down.")
    expect(page.locator("#jobs tbody th").first).to_contain_text("139")
    assert page.get_by_role("button", name="Cancel").count() == 0
    for query, found in (("bo", 39), ("nobody", 0), ("101", 1), (MARKUP, 1)):
        page.get_by_label("Find a job").fill(query)
        page.get_by_role("button", name="Find").click()
        expect(page.locator("#jobs h2")).to_contain_text(f"“{query}”")
        expect(page.locator("#jobs tbody tr")).to_have_count(found)
        expect(page.locator("#jobs h2")).to_be_in_viewport()
    expect(page.locator("#jobs [data-label='90% time']")).to_be_in_viewport(ratio=1)
    assert_markup_is_inert(page)
    page.get_by_role("link", name="101").click()
    expect(page.get_by_role("heading", name="Job 101")).to_be_visible()
    expect(page.locator("#job .note").last).to_have_text(f"Wait {MARKUP}")
    expect(page.locator("#job .stats")).to_contain_text("Likely finish")
    assert_markup_is_inert(page)
    assert_fits(page)


def test_broken_promises_show_as_drift_and_lead_to_a_new_study(server, study_url, visit):
    with Database(study_url) as db:
        point = get_front(db, 1).highlights["balanced"]
        jobs = [{"gpus": 1, "duration": 100, "name": MARKUP, "user": MARKUP}] * 40
        live_through(db, "main", point, jobs, gap=1000, overrun=lambda job: 1.5)

    page = visit(server.url, "/clusters/main", width=380).page
    expect(page.get_by_text("predictions have drifted")).to_be_visible()
    expect(page.locator("#accuracy")).not_to_contain_text("queuetune retune")
    group = page.locator("#accuracy tbody tr > *")
    expect(group).to_have_text(["Under 10 minutes", "39", re.compile(r"\d+%"), "1.0×"])
    assert trace(page, "Measured", "#accuracy figure + figure .plot")["y"] == [50] * 39
    assert f"{MARKUP}: promised 1m 40s, took 2m 30s" in hover_over(
        page, page.locator("#accuracy .point").first
    )
    expect(page.locator("#jobs tbody th")).to_contain_text(MARKUP)
    assert_markup_is_inert(page)
    assert_fits(page)

    page.get_by_label("Evaluations").fill("50")
    page.get_by_role("button", name="Search again").click()
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    expect(page.locator("#status")).to_contain_text("39 jobs on 32 GPUs")
    assert server.get("/v1/studies/2")["options"]["evaluations"] == 50


def test_a_point_is_run_live_and_its_study_then_says_so(server, study_url, visit):
    with Database(study_url) as db:
        point = get_front(db, 1).highlights["balanced"]
    page = visit(server.url, f"/studies/1?point={point}").page
    page.get_by_role("link", name="Run it live").click()
    page.get_by_label("Name", exact=True).fill("tuned")
    page.get_by_role("button", name="Add the cluster").click()
    expect(page.locator("#heading")).to_contain_text("32 GPUs")
    page.get_by_role("link", name=f"point {point} of study 1").click()
    assert "tuned run" in page.locator("[data-call^=DELETE]").get_attribute("data-confirm")


def test_a_switch_says_what_it_changed_and_is_undone(server, study_url, visit):
    with Database(study_url) as db:
        point = max(get_front(db, 1).front, key=lambda one: len(one.config.queues)).id
    server.client.put("/v1/clusters/big", json={"gpus": 64, "watched": "slurm"})
    page = visit(server.url, f"/clusters/big?point={point}").page
    page.get_by_role("button", name="Switch to it").click()
    expect(page.locator("#switched")).to_contain_text("had 32 GPUs and this cluster has 64")
    expect(page.locator("#queues thead")).to_contain_text("Place in line")
    page.get_by_role("button", name="Switch back").click()
    expect(page.locator("#switched")).to_contain_text(f"in place of point {point}")
    assert server.get("/v1/clusters/big")["point"] is None


def test_a_user_signs_in_to_a_private_cluster_and_sees_their_own_jobs(server, visit):
    server.client.put("/v1/clusters/closed", json={"gpus": 4})
    jobs = [
        {"id": n, "gpus": 4, "time_limit": 3600, "user": x} for n, x in enumerate(["bo", MARKUP])
    ]
    server.client.put("/v1/clusters/closed/queue", json={"jobs": jobs, "private": True})
    page = visit(server.url, "/login", width=380).page
    page.get_by_label("Token").fill(Holder("closed", MARKUP).token(TOKENS["admin"]))
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#jobs h2")).to_have_text("1 unfinished job of yours")
    page.wait_for_load_state()
    page.get_by_role("button", name="Get a quote").click()
    expect(page.locator("#quoted")).to_contain_text("Finishes in")
    page.get_by_label("Find a job").fill("bo")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#jobs")).to_contain_text("You have no job with this id")
    assert_markup_is_inert(page)
    assert_fits(page)
