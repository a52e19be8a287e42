"""The brief, as Chromium prints it."""

import re

import pytest
from playwright.sync_api import expect

import queuetune
from tests.dashboards.visitor import MARKUP, assert_markup_is_inert
from tests.support.advisable import GPUS, one_gpu_jobs


@pytest.mark.parametrize("target", ["slurm", "kueue"])
def test_the_brief_prints_on_one_page(target, visit, tmp_path):
    settings = queuetune.Settings(site={"gpus": GPUS, "scheduler": "slurm"}, predict_on="limit")
    if target == "kueue":
        settings = queuetune.Settings(gpus=GPUS, target=target, predict_on="limit")
    options = queuetune.SearchOptions(evaluations=12, objectives="avg_jct,avg_fairness")
    with queuetune.Database() as db:
        study = queuetune.optimize(db, one_gpu_jobs(0), settings, options, name=MARKUP).study
        brief = queuetune.write_brief(db, queuetune.advise(db, study), tmp_path / "brief.html")
    page = visit(brief.as_uri(), offline=True).page
    expect(page.locator("h1")).to_have_text("Change the queues")
    for part in ("The gain", "Who loses", "Will it last", "The queues", "Risks"):
        expect(page.get_by_role("heading", name=part, exact=True)).to_be_visible()
    expect(page.locator("dt")).to_have_text(["Try it", "Apply it", "Undo it", "Check it"])
    assert_markup_is_inert(page)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
