"""A click counts, whatever reaches the page between its press and its release."""

import pytest
from playwright.sync_api import expect

from tests.dashboards.visitor import hold, pressed, until_answered
from tests.support.server import serve


@pytest.fixture(scope="module")
def server(study_url):
    with serve(study_url, "--no-run-studies") as running:
        yield running


@pytest.fixture(scope="module")
def fastest(server):
    return server.get("/v1/studies/1/front")["highlights"]["fastest"]


@pytest.fixture
def open_study(server, visit):
    """Opens the study without its advice and its plots. Gives the page and their held routes."""

    def opened():
        page = visit(server.url, "/").page
        late = {
            part: hold(page, f"**/pages/studies/**/{part}*") for part in ("advice", "breakdown")
        }
        page.goto(f"{server.url}/studies/1")
        expect(page.locator("#point-title")).to_contain_text("Point")
        return page, late

    return opened


def test_a_button_is_not_replaced_by_an_answer(open_study, fastest):
    page, late = open_study()
    with pressed(page.get_by_role("button", name="Lowest JCT")):
        late["advice"]().continue_()
        until_answered(page, "by_preference")
    expect(page.locator("#point-title")).to_have_text(f"Point {fastest}")
    expect(page.locator("#advice-text .pill")).to_be_visible()


def test_a_button_is_not_moved_by_an_answer(open_study):
    page, late = open_study()
    with pressed(page.get_by_role("button", name="JSON", exact=True)):
        late["breakdown"]().continue_()
        until_answered(page, "data-figure")
    expect(page.get_by_label("Download config.json")).to_be_visible()
    expect(page.locator("#breakdown .js-plotly-plot")).to_have_count(4)


def test_a_press_that_takes_a_typed_preference_is_a_click_too(open_study, fastest):
    page, _ = open_study()
    page.get_by_label("Preference").fill("queues <= 99 minimize prederr")
    with pressed(page.get_by_label(f"Compare point {fastest}", exact=True)):
        until_answered(page, "front_matches")
    expect(page.locator("#comparison")).to_contain_text(f"Point {fastest}")
    expect(page.locator("#answer")).to_contain_text("Best match")


def test_a_slider_is_followed_while_it_is_held(open_study):
    page, _ = open_study()
    with pressed(page.get_by_role("slider", name="Average prediction error")):
        expect(page.locator("#answer")).to_contain_text("Best match")


def test_a_press_that_is_no_click_holds_nothing_up(open_study):
    page, late = open_study()
    with pressed(page.get_by_role("heading", name="What do you need?"), "middle"):
        late["advice"]().continue_()
        until_answered(page, "by_preference")
    expect(page.locator("#advice-text .pill")).to_be_visible()
