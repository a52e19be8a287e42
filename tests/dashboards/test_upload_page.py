"""The first page: reading a file, mending it or its options, and starting one study."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.dashboards.visitor import assert_fits, assert_markup_is_inert, hold
from tests.support.server import EXAMPLES, TOKEN_ENV, serve

PLAIN = "submit_time,gpus,Took\n0,1,2\n600,4,3\n"
DATES = "submit_time,gpus,duration\n01/02/2025 10:00,1,60\n03/02/2025 10:00,2,60\n"


@pytest.fixture(scope="module")
def server(study_url):
    with serve(study_url, "--no-run-studies", env=TOKEN_ENV) as running:
        yield running


@pytest.fixture
def visitor(sign_in):
    return sign_in("submit")


@pytest.fixture
def page(visitor):
    return visitor.page


def choose(page, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("Choose a file").set_input_files(file)


def read_again(page):
    page.get_by_role("button", name="Read the file again").click()


def shown_workload(server, page, name):
    expect(page.get_by_role("heading", name=f"What was read from {name}")).to_be_visible()
    return server.get(f"/v1/workloads/{page.locator('[name=workload]').input_value()}")


def rows_named(server, name):
    return [row for row in server.get("/v1/workloads")["items"] if row["name"] == name]


def rewrite(path, text):
    later = path.stat().st_mtime + 5
    path.write_text(text)
    os.utime(path, (later, later))


def test_options_and_curves_end_with_their_file(server, page):
    page.get_by_text("How to read the file").click()
    page.get_by_label("Which column is what").fill("duration=Took:min")
    page.get_by_label("Speed-up curves").set_input_files(EXAMPLES / "speedups.csv")
    choose(page, "minutes.csv", PLAIN)
    assert shown_workload(server, page, "minutes.csv")["gpu_seconds"] == 14 * 60
    expect(page.locator("#summary")).to_contain_text("Run time was read from “Took”, in minutes")
    expect(page.locator("#in-force")).to_contain_text(re.compile("Took:min.*speedups.csv"))

    choose(page, "seconds.csv", "submit_time,gpus,duration,Took\n0,1,2,2\n600,4,3,3\n")
    workload = shown_workload(server, page, "seconds.csv")
    assert workload["gpu_seconds"] == 14
    expect(page.locator("#in-force")).to_be_hidden()
    study = server.start_study(workload["id"], gpus=4)
    assert server.get(f"/v1/studies/{study}")["settings"]["mode"] == "gang"


def test_columns_are_picked_from_the_files_own_header(server, visitor, page):
    choose(page, "odd.csv", PLAIN.replace("gpus", "<b>bold</b>"))
    problem = page.locator("#upload-problem")
    expect(problem).to_contain_text("No column gives")
    expect(problem).not_to_contain_text("--map")
    page.get_by_label("Column of gpus", exact=True).select_option(label="<b>bold</b>")
    page.get_by_label("Column of run time").select_option(label="Took")
    page.get_by_label("Unit of run time").select_option(label="hours")
    page.set_viewport_size({"width": 390, "height": 800})
    assert_fits(page)
    read_again(page)
    assert shown_workload(server, page, "odd.csv")["gpu_seconds"] == 14 * 3600
    assert_markup_is_inert(page)
    visitor.forgive(422)


def test_the_map_takes_what_the_command_line_suggests(server, page):
    page.get_by_text("How to read the file").click()
    page.get_by_label("Which column is what").fill("--map 'duration=Took:h' --map gpus=gpus")
    choose(page, "pasted.csv", PLAIN)
    assert shown_workload(server, page, "pasted.csv")["gpu_seconds"] == 14 * 3600
    expect(page.get_by_label("Unit of run time")).to_have_value("h")


def test_an_error_names_and_opens_its_control_and_can_set_it(server, visitor, page):
    choose(page, "dates.csv", DATES)
    order = page.get_by_label("01/02/2025 is")
    expect(order).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#upload-problem")).not_to_contain_text("--")
    page.get_by_role("button", name="01/02/2025 is: 1 February").click()
    read_again(page)
    assert shown_workload(server, page, "dates.csv")["span_seconds"] == 2 * 86400
    expect(page.locator("#upload-problem")).to_be_hidden()
    expect(order).not_to_have_attribute("aria-invalid", "true")

    page.get_by_label("GPUs in the cluster").fill("1")
    page.get_by_role("button", name="Start the study").click()
    expect(page.get_by_label("A job wider than the cluster")).to_be_visible()
    expect(page.locator("#new-study [role=alert]")).not_to_contain_text("--")
    visitor.forgive(422)


def test_a_mended_file_is_asked_for_again_and_keeps_its_options(server, visitor, page, tmp_path):
    path = tmp_path / "mended.csv"
    path.write_text(PLAIN.replace(",4,", ",four,"))
    page.get_by_text("How to read the file").click()
    page.get_by_label("Which column is what").fill("duration=Took:min")
    page.get_by_label("Choose a file").set_input_files(path)
    expect(page.locator("#upload-problem")).to_contain_text("four")
    rewrite(path, PLAIN)
    read_again(page)
    expect(page.locator("#upload-problem")).to_contain_text("mended.csv has changed")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose it again").click()
    chooser.value.set_files(path)
    assert shown_workload(server, page, "mended.csv")["gpu_seconds"] == 14 * 60
    visitor.forgive(422)


def test_a_slow_upload_does_not_replace_a_later_one(server, page):
    slow = hold(page, "**/v1/workloads")
    choose(page, "slow.csv", DATES.replace("03/", "13/"))
    request = slow().request
    with page.expect_event("requestfailed", lambda failed: failed == request):
        choose(page, "quick.csv", DATES.replace("03/", "14/"))
        shown_workload(server, page, "quick.csv")
        slow().continue_()
    shown_workload(server, page, "quick.csv")
    expect(page.locator("#upload-problem")).to_be_hidden()


def test_reading_again_keeps_what_was_typed_and_one_row(server, page):
    choose(page, "again.csv", (EXAMPLES / "jobs.csv").read_text())
    page.get_by_label("GPUs in the cluster").fill("77")
    page.get_by_label("Scheduler", exact=False).first.select_option("slurm")
    page.get_by_text("How to read the file").click()
    page.get_by_label("Only the first jobs").fill("120")
    read_again(page)
    expect(page.locator("#summary dd").first).to_have_text("120")
    expect(page.get_by_label("GPUs in the cluster")).to_have_value("77")
    expect(page.locator("[name=target]")).to_have_value("slurm")
    assert [row["jobs"] for row in rows_named(server, "again.csv")] == [120]

    page.get_by_label("Remove option first_jobs").click()
    expect(page.locator("#summary dd").first).to_have_text("400")
    choose(page, "next.csv", DATES.replace("03/", "13/"))
    expect(page.get_by_label("GPUs in the cluster")).to_have_value("2")


def test_reading_again_leaves_what_another_has_uploaded_too(server, sign_in, page):
    choose(page, "both.csv", DATES.replace("03/", "13/"))
    first = shown_workload(server, page, "both.csv")
    other = sign_in("admin").page
    choose(other, "both.csv", DATES.replace("03/", "13/"))
    assert shown_workload(server, other, "both.csv") == first
    page.get_by_text("How to read the file").click()
    page.get_by_label("Only the first jobs").fill("1")
    read_again(page)
    expect(page.locator("#summary dd").first).to_have_text("1")
    assert [row["jobs"] for row in rows_named(server, "both.csv")] == [1, 2]


def test_one_of_several_clusters_is_chosen_with_a_click(server, visitor, page):
    choose(page, "two.csv", "submit,gpus,duration,cluster\n0,1,9,<b>e</b>\n1,2,9,w\n2,2,9,w\n")
    expect(page.get_by_label("Source clusters")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("button", name="Read <b>e</b> (1 job)")).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert_fits(page)
    page.get_by_role("button", name="Read w (2 jobs)").click()
    assert shown_workload(server, page, "two.csv")["summary"]["clusters"] == {"w": 2}
    visitor.forgive(422)


def test_an_encoding_and_the_unit_of_limits_are_asked_for_by_their_controls(server, visitor, page):
    # As minutes these limits would be hardly used, so the run times do not settle it.
    text = "submit,gpus,duration,limit,user\n0,1,900,250,müller\n1,1,1200,250,möller\n"
    file = {"name": "old.csv", "mimeType": "text/csv", "buffer": text.encode("cp1252")}
    page.get_by_label("Choose a file").set_input_files(file)
    expect(page.get_by_label("Text encoding")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Text encoding").fill("cp1252")
    read_again(page)
    page.get_by_role("button", name="time_limit=limit:min").click()
    read_again(page)
    summary = shown_workload(server, page, "old.csv")["summary"]
    assert (summary["users"], summary["read_as"]["time_limit"]["unit"]) == (2, "minutes")
    visitor.forgive(422)


def test_two_clicks_start_one_study_which_counts_the_jobs_it_kept(server, page):
    before = server.get("/v1/studies")["total"]
    rows = (f"{100 * job},{8 if job < 4 else 1},60\n" for job in range(40))
    choose(page, "wide.csv", "submit_time,gpus,duration\n" + "".join(rows))
    page.get_by_label("GPUs in the cluster").fill("4")
    page.get_by_text("More options").click()
    page.get_by_label("A job wider than the cluster").select_option("drop")
    # The second click comes when the first has been answered, and its page is on the way.
    page.evaluate(
        """() => {
          const start = document.querySelector("#new-study .button.primary + .button");
          const again = (event) => (event.preventDefault(), setTimeout(() => {
            start.click();
            window.next = event.destination.url;
          }));
          navigation.addEventListener("navigate", again, { once: true });
          start.click();
        }"""
    )
    page.goto(page.wait_for_function("() => window.next").json_value())
    expect(page.locator(".facts")).to_contain_text("36 of 40 jobs")
    assert server.get("/v1/studies")["total"] == before + 1


def start(server, page):
    page.get_by_role("button", name="Start the study").click()
    page.wait_for_url(re.compile(r"/studies/\d+"))
    return server.get("/v1" + re.search(r"/studies/\d+", page.url)[0])


def test_a_history_with_starts_and_limits_gets_a_fitted_site_and_schederr(server, page):
    page.get_by_text("How to read the file").click()
    page.get_by_label("Only the first jobs").fill("200")
    page.get_by_label("Choose a file").set_input_files(EXAMPLES / "sacct.txt")
    site, scheduler = page.locator("[name=site]"), page.locator("[name=target]")
    expect(page.get_by_label("Average error caused by queues")).to_be_checked()
    for target, offered in (("kueue", "none"), ("", "fit")):
        scheduler.select_option(target)
        expect(site).to_have_value(offered)
    study = start(server, page)
    assert study["settings"]["site"]["fitted"]
    assert "avg_schederr" in study["options"]["objectives"]
    expect(page.locator(".facts")).to_contain_text("on a fitted Slurm site")


def test_a_site_file_is_told_in_words_before_and_after_the_start(server, visitor, page):
    def choose_site(text):
        file = {"name": "site.yaml", "mimeType": "text/plain", "buffer": text.encode()}
        page.get_by_label("Its files").set_input_files(file)

    page.get_by_label("Choose a file").set_input_files(EXAMPLES / "jobs.csv")
    page.locator("[name=site]").select_option("file")
    choose_site("version: 1\ngpu: 48\n")
    expect(page.locator("#site-problem")).to_contain_text("gpus")
    choose_site("version: 1\ngpus: 48\n")
    expect(page.locator("#site-words")).to_contain_text("48 GPUs")
    for group in ("Caps and borrowing limits", "Backfill"):
        page.get_by_label(group).uncheck()
    page.get_by_label("Bounds and a goal").fill("minimize p90_wait")
    study = start(server, page)
    assert study["settings"]["site"]["gpus"] == 48
    assert study["options"]["vary"] == ["queues", "priority"]
    expect(page.locator("#searched-for")).to_contain_text("minimize p90_wait")
    expect(page.locator("#site")).to_contain_text("48 GPUs")
    visitor.forgive(422)


def test_a_refused_delete_shows_its_reason_on_screen(server, sign_in):
    for _ in range(20):
        server.start_study(1, gpus=32)
        server.client.post(f"/v1/studies/{server.get('/v1/studies')['items'][0]['id']}/cancel")
    visitor = sign_in("admin")
    visitor.page.locator("[data-key='delete 1']").click()
    expect(visitor.page.get_by_text("is in use")).to_be_in_viewport()
    visitor.forgive(409)


def test_an_ended_session_offers_to_sign_in_and_downloads_say_so(sign_in):
    visitor = sign_in("read", "/studies/1")
    page = visitor.page
    expect(page.locator(".facts")).to_contain_text("until it used all its evaluations")
    page.context.clear_cookies()
    page.get_by_text("Front as CSV").click()
    page.locator("#problem").get_by_role("link", name="Sign in again").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert "next=%2Fstudies%2F1" in page.url
    visitor.forgive(401)


def test_try_it_out_uploads_the_whole_file(server, sign_in):
    page = sign_in("submit", "/docs").page
    page.locator("#operations-workloads-upload_workload button").first.click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("[data-property-name=file] input").set_input_files(EXAMPLES / "jobs.csv")
    with page.expect_response("**/v1/workloads") as sent:
        page.get_by_role("button", name="Execute").click()
    assert (sent.value.json()["name"], sent.value.json()["jobs"]) == ("jobs.csv", 400)
