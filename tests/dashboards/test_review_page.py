"""From an upload to a review, on a real server with its own worker."""

import re

import pytest
from playwright.sync_api import expect

import queuetune
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert, downloaded
from tests.support import capped
from tests.support.months import recorded
from tests.support.server import TOKEN_ENV, serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(f"sqlite:///{tmp_path_factory.mktemp('review')}/x.db", env=TOKEN_ENV) as running:
        yield running


def test_the_first_button_reviews_and_the_page_needs_no_server(server, sign_in, visit, tmp_path):
    queuetune.write_trace(recorded(capped.slurm(), users={"ana": MARKUP}), tmp_path / "jobs.csv")
    queuetune.write_site(capped.slurm(), tmp_path / "site.yaml")
    page = sign_in("submit").page
    page.locator("#trace").set_input_files(tmp_path / "jobs.csv")
    page.get_by_role("combobox", name="Site").select_option("file")
    page.get_by_label("Its files").set_input_files(tmp_path / "site.yaml")
    page.get_by_text("More options").click()
    page.get_by_label("Evaluations", exact=True).fill("4")
    page.locator("#new-study form button").first.click()
    page.wait_for_url(re.compile(r"/studies/1/review"))
    expect(page.locator("#first-screen h1")).to_contain_text("should cut the average wait")
    review = server.client.post("/v1/studies/1/review").json()
    expect(page.locator(".finding p")).to_have_text([x["answer"] for x in review["findings"]])
    assert not re.search(r"`|queuetune (export|review|optimize)", page.inner_text("main"))

    saved = tmp_path / "review.html"
    downloaded(page, page.get_by_text("Download this page")).save_as(saved)
    alone = visit(saved.as_uri(), width=390).page
    expect(alone.locator("#first-screen h1")).to_have_text(review["headline"])
    expect(alone.locator("#waits")).to_contain_text(MARKUP[:20])
    assert_markup_is_inert(alone)
    assert_fits(alone)
    for link in alone.get_by_role("link", name="The evidence").all():
        expect(alone.locator(link.get_attribute("href"))).to_be_visible()
