"""An operator's way through the dashboard, on a real server with its own worker."""

import csv
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.dashboards.visitor import MARKUP, assert_markup_is_inert, downloaded, hover_over, trace
from tests.support.server import EXAMPLES, TOKEN_ENV, serve

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  const event = new DragEvent("drop", {dataTransfer, bubbles: true});
  document.querySelector("#drop").dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(f"sqlite:///{tmp_path_factory.mktemp('journey')}/x.db", env=TOKEN_ENV) as running:
        yield running


def start_study(page, evaluations):
    page.get_by_text("More options").click()
    page.get_by_label("Evaluations", exact=True).fill(str(evaluations))
    page.get_by_role("button", name="Start the study").click()
    page.wait_for_url(re.compile(r"/studies/\d+"))
    return int(re.search(r"/studies/(\d+)", page.url)[1])


def test_from_a_dropped_file_to_a_downloaded_export(server, sign_in):
    page = sign_in("submit").page
    page.evaluate(DROP, ["march.txt", (EXAMPLES / "sacct.txt").read_text()])
    expect(page.locator("#new-study")).to_contain_text("never started")
    expect(page.get_by_label("GPUs in the cluster")).to_have_value("32")
    page.get_by_role("combobox", name="Site").select_option("none")
    study = start_study(page, 60)
    expect(page.locator("#state")).to_have_text("done")

    page.get_by_label("Preference").fill("jct <= 3x minimize prederr")
    page.keyboard.press("Enter")
    query = {"query": "jct <= 3x minimize prederr"}
    best = server.client.post(f"/v1/studies/{study}/query", json=query).json()["best"]["id"]
    expect(page.locator("#answer")).to_contain_text(f"Best match: point {best}")
    assert trace(page, "Best match")["customdata"] == [best]

    page.get_by_role("button", name="Most predictable").click()
    front = page.locator("#front-plot .trace").nth(
        page.evaluate(
            "document.querySelector('#front-plot').data.findIndex(t => t.name == 'Front')"
        )
    )
    clicked = re.match(r"Point (\d+)", hover_over(page, front.locator(".point").first))[1]
    assert f"point={clicked}" not in page.url
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#point-title")).to_have_text(f"Point {clicked}")
    expect(page.locator("#point-words")).to_contain_text(re.compile(r"get [\d.]+% of the cluster"))
    expect(page.locator("#breakdown .js-plotly-plot")).to_have_count(4)

    page.get_by_role("button", name="Volcano").click()
    expect(page.locator("#export-result")).to_contain_text("What you will really get")
    files = server.get(f"/v1/configs/{clicked}/export?to=volcano")["files"]
    with zipfile.ZipFile(downloaded(page, page.get_by_text("Download all")).path()) as archive:
        saved = {name.split("/")[-1]: archive.read(name).decode() for name in archive.namelist()}
    assert saved == files
    one = downloaded(page, page.get_by_label("Download queues.yaml"))
    assert (one.suggested_filename, one.path().read_text()) == ("queues.yaml", files["queues.yaml"])

    table = downloaded(page, page.get_by_text("Front as CSV")).path().read_text()
    assert clicked in [row[0] for row in csv.reader(table.splitlines())]


def test_the_front_grows_until_cancelled_and_goes_on_when_resumed(server, sign_in):
    visitor = sign_in("admin")
    page = visitor.page
    page.get_by_role("button", name="Try a sample").click()
    study = start_study(page, 100_000)
    first = trace(page, "Front")["customdata"]
    page.wait_for_function(
        "ids => document.querySelector('#front-plot').data"
        ".find(t => t.name == 'Front').customdata.some(id => !ids.includes(id))",
        arg=first,
    )
    for button, state in [("Cancel", "cancelled"), ("Resume", "running"), ("Cancel", "cancelled")]:
        page.get_by_role("button", name=button).click()
        expect(page.locator("#state")).to_have_text(state)
    assert visitor.errors == []
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(server.url + "/")
    assert server.client.get(f"/v1/studies/{study}").status_code == 404
    # A request that was under way when the study went is rightly answered so.
    visitor.errors = [error for error in visitor.errors if "status of 404" not in error]


def test_markup_in_a_file_stays_text(sign_in):
    page = sign_in("submit").page
    page.evaluate(DROP, [MARKUP, (EXAMPLES / "jobs.csv").read_text()])
    expect(page.locator("#new-study h2").first).to_have_text(f"What was read from {MARKUP}")
    expect(page.get_by_role("rowheader", name=MARKUP)).to_be_visible()
    assert_markup_is_inert(page)


def test_a_reader_is_offered_nothing_to_change_and_can_sign_out(server, sign_in):
    server.upload(EXAMPLES / "jobs.csv")
    page = sign_in("read").page
    expect(page.get_by_role("rowheader", name="jobs.csv").first).to_be_visible()
    assert page.locator("main form, main button").count() == 0
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
