"""The advice at the top of a study's page."""

from dataclasses import replace

from playwright.sync_api import expect

from queuetune import get_front
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.storage.workloads import add_workload
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.optimize import optimize
from queuetune.usecases.simulate import simulate
from tests.dashboards.visitor import assert_fits, downloaded
from tests.support.advisable import GPUS, in_batches
from tests.support.server import serve


def test_from_advice_to_its_brief_and_its_follow_up(visit, tmp_path):
    settings = Settings(gpus=GPUS, predict_on="limit")
    with Database(tmp_path / "x.db") as db, serve(str(db), "--no-run-studies") as server:
        optimize(db, in_batches(1), settings, SearchOptions(evaluations=48))
        advice = server.client.post("/v1/studies/1/advice", json={}).json()
        assert advice["recommendation"] == "change"
        point = get_point(db, advice["candidate"]["id"])
        later = in_batches(2)
        starts = simulate(later, settings, point.config).run.start
        since = add_workload(db, replace(later, recorded_start=starts), "since")

        page = visit(server.url, "/studies/1", width=420).page
        shown = page.locator("#advice-text")
        expect(shown).to_contain_text(advice["headline"])
        other = next(x for x in get_front(db, 1).front if x.id != point.id)
        page.goto(f"{server.url}/studies/1?point={other.id}")
        expect(page.locator("#export-advised")).to_contain_text(f"the advice is point {point.id}.")
        shown.get_by_role("button", name="Open it").click()
        expect(page.locator("#point-title")).to_have_text(f"Point {point.id}")
        expect(page.locator("#export-advised")).to_be_hidden()
        page.get_by_text("The evidence").click()
        expect(shown.get_by_role("rowheader", name="<i>u11")).to_be_visible()
        assert_fits(page)
        brief = downloaded(page, page.get_by_role("button", name="One-page brief"))
        assert f"oint {point.id}" in brief.path().read_text()

        page.get_by_text("Already changed?").click()
        page.get_by_role("button", name="Follow up").click()
        came = server.client.post(f"/v1/configs/{point.id}/follow-up", json={"workload": since.id})
        expect(page.locator("#follow-up-text")).to_contain_text(came.json()["headline"])
        assert_fits(page)

        page.get_by_label("Preference").fill("jct <= 1s")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Advise within my bounds").click()
        expect(shown.locator(".pill")).to_have_text("keep")
        expect(shown.get_by_role("button", name="Open the candidate")).to_be_visible()
        expect(page.get_by_label("Point that you applied")).to_have_value("")
        page.close()
