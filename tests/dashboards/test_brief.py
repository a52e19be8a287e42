"""The brief, as Chromium prints it."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import queuetune
from queuetune.optimizer.advice import summary
from tests.api.changes import advice_on_caps
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert
from tests.support.advisable import GPUS, in_batches
from tests.support.server import EXAMPLES


@pytest.mark.parametrize("target", ["slurm", "kueue"])
def test_the_brief_prints_on_one_page(target, visit, tmp_path):
    settings = queuetune.Settings(site={"gpus": GPUS, "scheduler": "slurm"}, predict_on="limit")
    if target == "kueue":
        settings = queuetune.Settings(gpus=GPUS, target=target, predict_on="limit")
    options = queuetune.SearchOptions(evaluations=12, objectives="avg_wait,avg_fairness")
    with queuetune.Database() as db:
        study = queuetune.optimize(db, in_batches(0), settings, options, name=MARKUP).study
        brief = queuetune.write_brief(db, queuetune.advise(db, study), tmp_path / "brief.html")
    page = visit(brief.as_uri(), offline=True).page
    expect(page.locator("h1")).to_have_text("Change today's policy")
    for part in ("The gain", "Who loses", "Will it last", "The queues", "Risks"):
        expect(page.get_by_role("heading", name=part, exact=True)).to_be_visible()
    expect(page.locator("dt")).to_have_text(["Try it", "Apply it", "Undo it", "Check it"])
    assert_markup_is_inert(page)
    assert_prints_on_one_page(page)


def test_an_unsure_brief_says_what_would_settle_it(visit, tmp_path):
    jobs, left_out = in_batches(0), [f"{MARKUP} {'is left out. ' * 12}"] * 9
    site = {"gpus": GPUS, "fitted": {"until": 0}, "not_modelled": left_out}
    settings = queuetune.Settings(site=site, predict_on="limit")
    with queuetune.Database() as db:
        jobs = replace(jobs, recorded_start=jobs.submit_time + 60)
        queuetune.optimize(db, jobs, settings, queuetune.SearchOptions(evaluations=12))
        brief = queuetune.write_brief(db, queuetune.advise(db, 1), tmp_path / "brief.html")
    page = visit(brief.as_uri(), offline=True).page
    expect(page.locator("h1")).to_have_text("Too unsure to advise a change")
    expect(page.locator("p.muted")).to_contain_text("fitted to the recorded waits")
    expect(page.locator("code").first).to_contain_text("scontrol show config")
    expect(page.get_by_role("row", name="All jobs")).to_contain_text("1m")
    expect(page.get_by_text("Not modelled:")).to_contain_text("6 more")
    expect(page.locator("dt")).to_have_count(0)
    expect(page.get_by_text("Jobs waited 1m on average, while")).to_be_visible()
    assert_markup_is_inert(page)
    assert_prints_on_one_page(page)


def test_the_fullest_brief_prints_on_one_page(visit, tmp_path, monkeypatch):
    waited = queuetune.explain(queuetune.read_trace(EXAMPLES / "sacct.txt"))
    waited = waited.replace(
        sentences=[f"{MARKUP} {'Some words. ' * 20}"] * 6,
        causes=dict.fromkeys(waited.causes, waited.wait_seconds / 7),
    )
    monkeypatch.setattr("queuetune.usecases.fronts.brief._explanation", lambda *_: waited)
    with queuetune.Database() as db:
        advice, site = advice_on_caps(db), queuetune.get_study(db, 1).settings.site
        (part,), point, words = advice.parts, advice.point, "Some words. "
        queue = {"weight": 1, "max_time": 7200, "max_size": 1e5, "max_gpus": 4}
        queues = [*[queue] * 7, {"weight": 1}]
        point = point.replace(config=point.config.to_dict() | {"queues": queues, "points": 100})
        loser = advice.users[0].replace(jobs=99, today=900, point=9000, ratio=10, low=9, loses=True)
        gainer = loser.replace(ratio=0.1, loses=False, gains=True)
        waits = {"kind": "all", "label": "Short jobs (limit up to 2h)", "jobs": 900}
        advice = advice.replace(
            point=point,
            candidate=point,
            parts=[part.replace(words=f"{MARKUP} {words * 20}")] * 9,
            requirements=[advice.requirements[0].replace(message=words * 10)] * 10,
            recorded=[waits | dict.fromkeys(("recorded", "today", "point"), 4000)] * 2,
            stresses=advice.stresses[:1] * 6,
            tried=3,
            **dict.fromkeys(("users", "accounts", "sizes"), (loser, gainer) * 4),
            **dict.fromkeys(("notices", "not_modelled"), (words * 25,) * 5),
        )
        advice = advice.replace(headline=summary.headline(advice, site))
        brief = queuetune.write_brief(db, advice, tmp_path / "brief.html")
    page = visit(brief.as_uri(), offline=True).page
    expect(page.get_by_role("rowheader", name="All of it, against today")).to_be_visible()
    for words in (
        "Why jobs waited",
        "For the 5 other parts",
        "Worst hit",
        "Gain most",
        "list them all",
        "turned down 2 other changes first",
    ):
        expect(page.get_by_text(words)).to_be_visible()
    assert_markup_is_inert(page)
    assert_prints_on_one_page(page)
    page.set_viewport_size({"width": 390, "height": 800})
    assert_fits(page)


def assert_prints_on_one_page(page):
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
