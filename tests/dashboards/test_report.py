"""The stand-alone report."""

import re

import pytest
from playwright.sync_api import expect

from queuetune.base.errors import NotFoundError
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.usecases.fronts.advise import advise
from queuetune.usecases.fronts.export import export_point
from queuetune.usecases.fronts.results import get_front, study_point
from queuetune.usecases.searching.studies import create_study
from tests.dashboards.visitor import MARKUP, assert_markup_is_inert, downloaded, trace


@pytest.fixture
def db(study_url):
    with Database(study_url) as opened:
        yield opened


def test_the_file_works_alone_and_offline(db, study_url, cli, visit, tmp_path):
    front = get_front(db, 1)
    asked, other = [point for point in front.front if point.id not in front.highlights.values()][:2]
    path = tmp_path / "report.html"
    outcome = cli("report", 1, "--point", asked.id, "--out", path, "--db", study_url, "--json")
    assert outcome.json == {"study": 1, "report": str(path)}

    page = visit(path.as_uri(), offline=True).page
    assert trace(page, "Front")["customdata"] == [point.id for point in front.front]
    expect(page.locator("#point-title")).to_have_text(f"Point {asked.id}")
    expect(page.locator("#breakdown .js-plotly-plot")).to_have_count(4)
    page.locator("#breakdown").get_by_role("button", name="easy").click()
    expect(page.locator("#breakdown").get_by_text("Against easy")).to_be_visible()
    expect(page.locator("#advice-text")).to_contain_text(advise(db, 1).headline)
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert_markup_is_inert(page)

    page.get_by_role("button", name="Slurm").click()
    saved = downloaded(page, page.get_by_label("Download job_submit.lua")).path().read_text()
    assert saved == export_point(db, asked.id, "slurm").files["job_submit.lua"]

    page.get_by_role("slider", name="Average JCT").fill("40")
    expect(page.locator("#answer")).to_contain_text("Best match")
    matching = trace(page, "Front")["customdata"]
    assert 0 < len(matching) < len(front.front)
    answer = page.locator("#answer").text_content()
    page.reload()
    expect(page.locator("#answer")).to_have_text(answer)
    assert trace(page, "Front")["customdata"] == matching

    page.goto(f"{path.as_uri()}?point={other.id}")
    page.get_by_role("button", name="Slurm").click()
    expect(page.locator("#export-problem")).to_contain_text(f"report 1 --point {other.id}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([99], "no study 99"),
        ([1, "--point", 99_999], "99,?999"),
        ([1, "--out", "missing/report.html"], "a folder that exists"),
    ],
)
def test_bad_input_is_refused(arguments, message, study_url, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("report", *arguments, "--db", study_url)
    assert outcome.code == 2
    assert re.search(message, outcome.err)
    assert not list(tmp_path.glob("*.html"))


def test_a_study_with_no_points_has_no_report_and_borrows_none(db, study_url, cli):
    study = create_study(db, 1, Settings(gpus=32), SearchOptions())
    assert "no front to report yet" in cli("report", study.id, "--db", study_url).err
    with pytest.raises(NotFoundError, match="belongs to study 1"):
        study_point(db, study.id, get_front(db, 1).front[0].id)
