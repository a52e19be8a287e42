"""A report has no server, and still names the point that the server names."""

import re
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate
from queuetune.usecases.fronts import report
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.optimize import optimize
from tests.dashboards.sliding import assert_same_answer, slide_and_compare
from tests.dashboards.visitor import assert_fits


def searched(folder, **settings):
    db, jobs = Database(folder / "study.db"), generate("training", jobs=400, gpus=16, load=0.9)
    optimize(db, jobs, Settings(gpus=16, **settings), SearchOptions(evaluations=60))
    return db


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    with searched(tmp_path_factory.mktemp("exact")) as db:
        yield db


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    with searched(tmp_path_factory.mktemp("noisy"), estimates="noisy") as db:
        yield db


@pytest.fixture
def open_report(visit, tmp_path, monkeypatch):
    # Plots and exports take most of a report's time, and choose nothing.
    monkeypatch.setattr(report, "_SECONDS", 0)
    monkeypatch.setattr(report, "_export_or_refusal", lambda *_: "")
    monkeypatch.setattr(report, "_advice_or_refusal", lambda *_: {"refusal": "Left out."})

    def opened(db, width=1360, **view):
        path = tmp_path / "report.html"
        path.write_text(report.report_html(db, 1, address=urlencode(view)), "utf-8")
        page = visit(path.as_uri(), width=width, offline=True).page
        expect(page.locator("#answer")).to_contain_text("Read as")
        return page

    return opened


@pytest.mark.parametrize(
    "text",
    [
        "queues <= 3 and jct < 3x minimize p99_jct",
        "jct <= limit minimize p90_prederr",
        "(queues = 2 or not prederr > p) and fairness >= θ",
    ],
)
def test_sliders_name_the_servers_point(exact, open_report, text):
    page, rng = open_report(exact, query=text), np.random.default_rng(0)
    assert len(slide_and_compare(page, exact, rng, moves=10) - {None}) > 1
    shown = page.locator("#answer").text_content()
    page.reload()
    expect(page.locator("#answer")).to_have_text(shown)
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_role("slider", name="Average JCT")).to_be_visible()
    assert slide_and_compare(page, exact, rng, moves=4) - {None}


def test_the_answer_on_schederr_outlasts_a_move_of_theta(noisy, open_report):
    page = open_report(noisy, width=390, query="prederr ≤ 5% and fairness ≥ θ")
    named = slide_and_compare(page, noisy, np.random.default_rng(1), moves=12)
    assert None in named
    assert len(named) > 1
    page.get_by_role("spinbutton", name="θ").fill("0.0123")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("avg_fairness ≥ 0.0123 ")
    assert assert_same_answer(page, noisy)
    expect(page.locator("#answer")).to_contain_text(re.compile("estimates.*schederr.*Best match"))
    assert_fits(page)


def test_compared_and_nearest_points_are_in_the_report(exact, open_report):
    behind = max({*range(1, 61)} - {point.id for point in get_front(exact, 1).front})
    page = open_report(exact, query="jct <= 1s", compare=f"{behind},1,99999")
    expect(page.locator("#comparison")).to_contain_text(f"Point {behind}")
    nearest = page.locator("#answer").get_by_role("button").last
    nearest.click()
    expect(page.locator("#point-title")).to_have_text(nearest.text_content().capitalize())


def test_a_preference_that_needs_the_server_says_so(exact, open_report):
    page = open_report(exact, query="jct <= 100d")
    page.goto(page.url.partition("?")[0] + "?query=p99_wait+<+1h")
    expect(page.locator("#query-problem")).to_contain_text("cannot answer")
