"""The first page when things go wrong: a file in the wrong place, a deletion, an outage."""

import re

import pytest
from playwright.sync_api import expect

from queuetune.base.words import format_times
from queuetune.dashboards.assets import fingerprint
from tests.dashboards.visitor import assert_fits, drop
from tests.support.server import EXAMPLES, serve

JOBS = "submit,gpus,duration,partition\n0,1,60,a100\n9,2,60,a100\n20,1,60,t4\n"
GOAL = "minimize p90_wait"


def example(name):
    return {name: (EXAMPLES / name).read_text()}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('home')}/x.db"
    with serve(url, "--no-run-studies") as running:
        yield running


@pytest.fixture
def visitor(server, visit):
    return visit(server.url, "/")


@pytest.fixture
def page(visitor):
    return visitor.page


def begin(page, name):
    """A form with something typed in it."""
    drop(page, {name: JOBS})
    expect(page.locator("#summary h2")).to_contain_text(name)
    page.get_by_label("Bounds and a goal").fill(GOAL)


def assert_kept(page, name):
    expect(page.get_by_role("heading", name=f"What was read from {name}")).to_be_visible()
    expect(page.get_by_label("Bounds and a goal")).to_have_value(GOAL)


def read_with(page, label, value):
    page.locator("#read-options").evaluate("options => (options.open = true)")
    page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("button", name="Read the file again").click()


def test_each_dropped_file_goes_to_its_own_field_and_the_form_stays(server, visitor, page):
    begin(page, "first.csv")
    drop(page, example("config.json"))
    expect(page.locator("#upload-problem")).to_contain_text("holds a configuration")
    drop(page, {"site.yaml": "version: 1\ngpus: 48\n"})
    expect(page.locator("#site-words")).to_contain_text("48 GPUs")
    drop(page, example("speedups.csv"))
    expect(page.locator("#summary .reading")).to_have_text("Speed-up curves")
    page.get_by_label("Remove option speedups").click()
    expect(page.locator("#summary .reading")).to_have_count(0)
    drop(page, example("slurm.txt"))
    expect(page.locator("#site-words")).to_contain_text("32 GPUs")
    expect(page.locator("[name=site]")).to_have_value("slurm")
    assert_kept(page, "first.csv")
    visitor.forgive(422)


def test_a_history_and_its_dump_are_dropped_in_any_order_or_together(server, visitor, page):
    drop(page, example("slurm.txt"))
    expect(page.locator("#placed")).to_contain_text("Now drop the job history")
    drop(page, example("sacct.txt"))
    expect(page.locator("#site-words")).to_contain_text("32 GPUs")
    page.reload()
    drop(page, example("slurm.txt") | {"notes.txt": "hello"} | example("sacct.txt"))
    expect(page.locator("#placed")).to_contain_text("site: slurm.txt. Not used: notes.txt.")
    page.get_by_role("button", name="Start the study").click()
    page.wait_for_url(re.compile(r"/studies/\d+"))
    site = server.get("/v1" + re.search(r"/studies/\d+", page.url)[0])["settings"]["site"]
    assert (site["scheduler"], site.get("fitted")) == ("slurm", None)
    visitor.forgive(422)


def test_a_failed_upload_loses_neither_the_form_nor_the_options(visitor, page):
    begin(page, "kept.csv")
    read_with(page, "Partitions", "a10")
    expect(page.locator("#upload-problem")).to_contain_text("Choose from 'a100', 't4'")
    assert_kept(page, "kept.csv")
    page.get_by_role("button", name="Read a100 (2 jobs)").click()
    expect(page.locator("#summary dd").first).to_have_text("2")

    drop(page, {"broken.csv": "a,b\n1,x\n"})
    expect(page.locator("#upload-problem")).to_contain_text("broken.csv was not read")
    assert_kept(page, "kept.csv")
    page.set_viewport_size({"width": 390, "height": 800})
    assert_fits(page)
    page.get_by_role("button", name="Go back to kept.csv").click()
    expect(page.locator("#in-force")).to_contain_text("Partitions: a100")
    read_with(page, "Only the first jobs", "1")
    expect(page.locator("#summary .reading")).to_have_text(
        "Partitions: a100 · Only the first jobs: 1"
    )
    assert_kept(page, "kept.csv")
    visitor.forgive(422)


def test_two_readings_of_a_file_and_their_studies_say_how_they_differ(server, visit, tmp_path):
    (path := tmp_path / "twice.csv").write_text(JOBS)
    for partition in ("a100", "t4"):
        server.start_study(server.upload(path, partitions=partition), gpus=4)
    rows = visit(server.url, "/").page.get_by_role("rowheader", name="twice.csv")
    expect(rows.locator(".reading")).to_have_text(["Partitions: t4", "Partitions: a100"] * 2)


def test_the_budget_that_is_shown_is_the_one_that_the_study_gets(server, page):
    begin(page, "budget.csv")
    page.get_by_text("More options").click()
    evaluations, seconds = map(page.get_by_label, ("Evaluations", "Time limit in seconds"))
    expect(seconds).to_have_attribute("placeholder", "120, or 60 in a review")
    seconds.fill("600")
    expect(evaluations).to_have_attribute("placeholder", "No limit")
    expect(page.locator("#budget")).to_contain_text("at most 10m")
    seconds.fill("")
    evaluations.fill("50")
    expect(seconds).to_have_attribute("placeholder", "No limit")
    expect(page.locator("#budget")).to_contain_text("no time limit")
    page.get_by_role("button", name="Start the study").click()
    page.wait_for_url(re.compile(r"/studies/\d+"))
    options = server.get("/v1" + re.search(r"/studies/\d+", page.url)[0])["options"]
    assert (options["evaluations"], options["time_limit"]) == (50, None)


def test_the_form_closes_with_its_workload_whoever_deletes_that(server, page):
    begin(page, "gone.csv")
    stored = page.locator("[name=workload]")
    page.locator(f"[data-key='delete {stored.input_value()}']").click()
    expect(page.locator("#new-study")).to_be_hidden()
    page.get_by_role("button", name="Read it again").click()
    assert_kept(page, "gone.csv")
    assert server.client.delete(f"/v1/workloads/{stored.input_value()}").status_code == 204
    expect(page.locator("#placed")).to_contain_text("gone.csv has been deleted")
    expect(page.locator("#new-study")).to_be_hidden()


def test_an_outages_messages_end_with_it(visitor, page):
    begin(page, "outage.csv")
    page.context.set_offline(True)
    page.get_by_role("button", name="Start the study").click()
    for box in ("#outage", "#new-study [role=alert]"):
        expect(page.locator(box)).to_contain_text("Check that queuetune serve is still running")
    page.context.set_offline(False)
    expect(page.locator("#outage")).to_be_hidden()
    expect(page.locator("#new-study [role=alert]")).to_contain_text("The server is back")

    page.context.set_offline(True)
    drop(page, {"meanwhile.csv": JOBS})
    expect(page.locator("#upload-problem")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator("#summary h2")).to_contain_text("meanwhile.csv")
    expect(page.locator("#upload-problem")).to_be_hidden()
    visitor.errors[:] = [text for text in visitor.errors if "DISCONNECTED" not in text]


def test_a_reviews_page_outlasts_an_outage_and_ends_with_its_study(server, visit):
    study = server.start_study(server.upload(EXAMPLES / "jobs.csv"), gpus=32)
    visitor = visit(server.url, f"/studies/{study}/review")
    page = visitor.page
    page.context.set_offline(True)
    expect(page.locator("#outage")).to_contain_text("does not answer")
    server.client.post(f"/v1/studies/{study}/cancel")
    assert server.client.delete(f"/v1/studies/{study}").status_code == 204
    page.context.set_offline(False)
    expect(page.locator("#review")).to_contain_text(f"Study {study} has been deleted")
    expect(page.locator("#outage")).to_be_hidden()
    visitor.errors[:] = [text for text in visitor.errors if "DISCONNECTED" not in text]
    visitor.forgive(404)


def test_scripts_word_a_ratio_as_the_server_does(page):
    ratios = [1e-6, 0.02, 0.853, 1.996, 2.54, 9.96, 37.2, 100, 519_271.5]
    script = f"/static/{fingerprint()}/common/format.js"
    times = "async ([script, ratios]) => ratios.map((await import(script)).formatTimes)"
    assert page.evaluate(times, [script, ratios]) == list(map(format_times, ratios))
