"""The page of a finished study, in Chromium."""

import os
import re
import zipfile
from itertools import combinations

import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from queuetune.simulator.wording import format_metric
from queuetune.storage.database import Database
from queuetune.storage.tables import baselines
from queuetune.usecases.optimize import resume
from tests.dashboards.visitor import (
    MARKUP,
    assert_fits,
    assert_markup_is_inert,
    downloaded,
    hold,
    layout,
    pressed,
    trace,
)
from tests.support.server import SMALL_STUDY, serve


@pytest.fixture(scope="module")
def server(study_url):
    with serve(study_url, "--no-run-studies") as running:
        yield running


@pytest.fixture(scope="module")
def front(server):
    return server.get("/v1/studies/1/front")


@pytest.fixture
def open_study(server, visit):
    return lambda search="", **options: visit(server.url, f"/studies/1{search}", **options)


def ask(page, text):
    page.get_by_label("Preference").fill(text)
    page.keyboard.press("Enter")


def test_a_slider_shades_the_region_and_the_address_brings_the_view_back(server, front, open_study):
    page = open_study().page
    expect(page.locator("#front-plot .textpoint")).to_contain_text(["fcfs", "easy"])
    page.get_by_role("slider", name="Average prediction error").fill("60")
    expect(page.locator("#answer")).to_contain_text("Best match")
    text = page.get_by_label("Preference").input_value()
    bound = float(re.fullmatch(r"avg_prederr ≤ ([\d.]+)%", text)[1])
    inside = {point["id"] for point in front["front"] if point["metrics"]["avg_prederr"] <= bound}
    assert 0 < len(inside) < len(front["front"])
    assert set(trace(page, "Front")["customdata"]) == inside
    assert [shape["y1"] for shape in layout(page)["shapes"]] == [bound]

    page.get_by_label("X axis").select_option("p99_jct")
    page.get_by_label("Log scale on X").check()
    page.get_by_role("button", name="Held-out jobs").click()
    page.get_by_role("button", name="Lowest JCT").click()

    shared = open_study(page.url.removeprefix(f"{server.url}/studies/1")).page
    expect(shared.locator("#point-title")).to_have_text(f"Point {front['highlights']['fastest']}")
    expect(shared.locator("#answer")).to_contain_text("Best match")
    expect(shared.get_by_label("Preference")).to_have_value(text)
    assert layout(shared)["xaxis"]["type"] == "log"
    assert trace(shared, "Front")["x"] == [
        point["holdout"]["p99_jct"] for point in front["front"] if point["id"] in inside
    ]


def test_preferences_with_a_parameter_with_no_match_and_with_a_mistake(open_study):
    visitor = open_study()
    page = visitor.page
    ask(page, "fairness ≥ θ")
    page.get_by_role("slider", name="θ").fill("100")
    strictest = page.locator("#sliders output").text_content()
    expect(page.locator("#answer")).to_contain_text(f"avg_fairness ≥ {float(strictest):g}")
    expect(page.locator("#answer")).to_contain_text("Best match")

    ask(page, "jct < 1s")
    expect(page.locator("#answer")).to_contain_text(re.compile(r"None of \d+ points matches"))
    nearest = page.locator("#answer").get_by_role("button", name=re.compile(r"point \d+")).first
    nearest.click()
    expect(page.locator("#point-title")).to_have_text(nearest.text_content().capitalize())

    ask(page, "prederror < 5")
    expect(page.locator("#query-problem")).to_contain_text("Did you mean prederr")
    visitor.forgive(422)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#query-problem")).to_be_hidden()
    assert "query=" not in page.url


def test_the_keyboard_walks_the_front_and_compares_points(front, open_study):
    first, second = front["front"][:2]
    page = open_study(f"?point={first['id']}&compare={first['id']}&plot=parallel").page
    axes = len(front["objectives"])
    assert len(trace(page, "Front")["y"]) == (axes + 1) * len(front["front"])
    page.locator("#front-plot").press("ArrowRight")
    expect(page.locator("#point-title")).to_have_text(f"Point {second['id']}")
    box = page.get_by_label(f"Compare point {second['id']}", exact=True)
    box.press("Space")
    cells = page.locator("#comparison tr", has_text="Average JCT").locator("td")
    expect(cells).to_contain_text(
        [format_metric("jct", point["metrics"]["avg_jct"]) for point in (first, second)]
    )
    expect(box).to_be_focused()


def test_export_options_reach_the_files_and_a_bad_one_is_explained(open_study):
    visitor = open_study()
    page = visitor.page
    for target, file in [("Slurm", "job_submit.lua"), ("JSON", "config.json")]:
        page.get_by_role("button", name=target, exact=True).click()
        expect(page.get_by_label(f"Download {file}")).to_be_visible()
    page.get_by_role("button", name="Kueue").click()
    page.get_by_label("Namespaces").fill("vision, speech")
    page.keyboard.press("Tab")
    expect(page.locator("#export-result")).to_contain_text("namespace: speech")
    saved = downloaded(page, page.get_by_label("Download queues.yaml")).path().read_text()
    assert "namespace: vision" in saved

    page.get_by_role("button", name="Volcano").click()
    conf = b'# ours\nactions: "enqueue, allocate"\ntiers:\n- plugins:\n  - name: gang\n'
    page.get_by_label("Your volcano-scheduler.conf").set_input_files(
        {"name": "site.conf", "mimeType": "text/plain", "buffer": conf}
    )
    expect(page.get_by_text("What changes in your volcano-scheduler.conf")).to_be_visible()
    with zipfile.ZipFile(downloaded(page, page.get_by_text("Download all")).path()) as archive:
        assert any(b"# ours" in archive.read(name) for name in archive.namelist())

    page.get_by_label("Name prefix").fill("Not Valid")
    page.keyboard.press("Tab")
    expect(page.locator("#export-problem")).to_contain_text("lower-case letters")
    expect(page.locator("#export-result .file")).to_have_count(0)
    visitor.forgive(422)


def test_an_answer_opens_its_best_match_and_the_report_keeps_it(
    front, server, open_study, visit, tmp_path
):
    page = open_study(f"?point={front['highlights']['fastest']}").page
    opened = page.locator("#point-title")
    expect(opened).to_contain_text("Point")
    before = opened.text_content()
    text = "prederr <= 1% and p95_jct <= 100d minimize p95_jct"
    best = server.client.post("/v1/studies/1/query", json={"query": text}).json()["best"]
    assert before != f"Point {best['id']}"
    ask(page, text)
    expect(opened).to_have_text(f"Point {best['id']}")
    expect(page.locator("#answer .readings")).to_contain_text(
        format_metric("p95_jct", best["metrics"]["p95_jct"])
    )
    expect(page.get_by_role("slider", name="P95 JCT")).to_be_visible()
    expect(page.locator("#export-miss")).to_be_hidden()

    page.get_by_role("button", name="Lowest JCT").click()
    expect(page.locator("#export-miss")).to_contain_text("does not meet your preference")
    chosen = opened.text_content()
    downloaded(page, page.get_by_role("link", name="Report")).save_as(tmp_path / "report.html")
    report = visit((tmp_path / "report.html").as_uri(), offline=True).page
    expect(report.locator("#point-title")).to_have_text(chosen)
    expect(report.locator("#answer")).to_contain_text(f"Best match: point {best['id']}")


def test_downloads_wait_for_what_was_typed_and_refuse_what_is_invalid(open_study, tmp_path):
    page = open_study().page
    page.get_by_role("button", name="Volcano").click()
    one, everything = page.get_by_label("Download queues.yaml"), page.get_by_text("Download all")
    expect(one).to_be_visible()
    page.get_by_label("Name prefix").fill("first")
    assert "first-" in downloaded(page, one).path().read_text()
    page.get_by_label("Name prefix").fill("second")
    with zipfile.ZipFile(downloaded(page, everything).path()) as archive:
        assert b"second-" in archive.read("queues.yaml")

    page.get_by_label("Stop jobs at").fill("0.5")
    page.keyboard.press("Tab")
    expect(page.locator("#export-problem")).to_contain_text("Stop jobs at")
    expect(one.or_(everything).filter(visible=True)).to_have_count(0)
    page.get_by_label("Stop jobs at").fill("")

    conf = tmp_path / "volcano-scheduler.conf"
    conf.write_text('actions: "enqueue, allocate"\ntiers:\n- plugins:\n  - name: gang\n')
    page.get_by_label("Your volcano-scheduler.conf").set_input_files(conf)
    expect(page.get_by_text("What changes in your")).to_be_visible()
    conf.write_text("# edited\n" + conf.read_text())
    os.utime(conf, (0, conf.stat().st_mtime + 5))
    # The press leaves the last field, so the stale file is dropped before the click.
    with pressed(everything):
        expect(page.get_by_label("Your volcano-scheduler.conf")).to_have_value("")
    expect(page.locator("#export-problem")).to_contain_text("has changed since you chose it")
    page.get_by_label("Your volcano-scheduler.conf").set_input_files(conf)
    expect(page.locator("#export-result")).to_contain_text("# edited")


def test_a_point_opens_after_a_failed_request(front, open_study):
    visitor = open_study()
    page, fastest = visitor.page, front["highlights"]["fastest"]
    expect(page.locator("#point-title")).to_contain_text("Point")
    failing = [hold(page, f"**/points/{fastest}{part}") for part in ("", "/breakdown")]
    page.get_by_role("button", name="Lowest JCT").click()
    # An outage would be tried again by itself.
    failing[0]().fulfill(status=500)
    expect(page.locator("#point-problem")).to_contain_text("500")
    page.get_by_role("button", name="Lowest JCT").click()
    expect(page.locator("#point-title")).to_have_text(f"Point {fastest}")
    expect(page.locator("#point-problem")).to_be_hidden()
    failing[1]().fulfill(status=500)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#breakdown .js-plotly-plot")).to_have_count(4)
    visitor.forgive(500)


def test_the_address_follows_the_baseline_and_the_page_follows_back(front, open_study):
    first, fastest = (front["highlights"][kind] for kind in ("balanced", "fastest"))
    page = open_study(f"?point={first}").page
    page.locator("#breakdown").get_by_role("button", name="greedy-srpt").click()
    page.reload()
    expect(page.get_by_text("Against greedy-srpt")).to_be_visible()

    steps = page.evaluate("history.length")
    page.get_by_role("link", name="Export").click()
    expect(page.locator("#export")).to_be_in_viewport()
    assert page.evaluate("history.length") == steps
    page.get_by_role("link", name="Skip to the content").press("Enter")
    page.get_by_role("button", name="Lowest JCT").click()
    expect(page.locator("#point-title")).to_have_text(f"Point {fastest}")
    page.go_back()
    expect(page.locator("#point-title")).to_have_text(f"Point {first}")


def test_a_tab_notices_that_its_study_was_extended_and_deleted(server, study_url, visit):
    study = server.start_study(1, **{**SMALL_STUDY, "evaluations": 24})
    server.client.post(f"/v1/studies/{study}/cancel")
    visitor = visit(server.url, f"/studies/{study}")
    expect(visitor.page.locator("#state")).to_have_text("cancelled")
    with Database(study_url) as db:
        resume(db, study, evaluations=30)
    expect(visitor.page.locator(".facts")).to_contain_text("30 evaluations")
    assert trace(visitor.page, "Front")["customdata"]
    server.client.delete(f"/v1/studies/{study}")
    expect(visitor.page.get_by_text(f"Study {study} has been deleted")).to_be_visible()
    expect(visitor.page.locator("#results")).to_be_hidden()
    visitor.forgive(404)


def test_side_by_side_shows_settings_and_one_axis_leaves_the_others(front, open_study):
    by_backfill = {point["config"]["backfill"]: point["id"] for point in front["front"]}
    assert len(by_backfill) > 1
    page = open_study(f"?compare={','.join(map(str, by_backfill.values()))}").page
    row = page.locator("#comparison tr", has=page.get_by_role("rowheader", name="Backfill"))
    expect(row.locator("td")).to_have_text(list(by_backfill))
    page.get_by_label("X axis").select_option("p99_jct")
    page.wait_for_url(re.compile("x=p99_jct"))
    expect(page.locator("#front-plot .xtitle")).to_contain_text("P99 JCT")
    expect(page.get_by_label("Y axis")).to_have_value("avg_prederr")
    expect(page.get_by_label("Colour")).to_have_value("avg_fairness")


def test_a_parameter_starts_afresh_on_another_metric_and_a_baseline_is_none(open_study):
    page = open_study("?query=fairness>=θ&param.θ=0.125").page
    answer = page.locator("#answer")
    expect(answer).to_contain_text("avg_fairness ≥ 0.125")
    ask(page, "fairness >= θ and queues <= 7")
    expect(answer).to_contain_text(re.compile(r"avg_fairness ≥ 0.125.* and queues"))
    ask(page, "p95_jct <= θ")
    expect(page.get_by_role("slider", name="θ, on P95 JCT")).to_be_visible()
    expect(answer).to_contain_text("Best match")
    ask(page, "jct <= easy")
    expect(answer).to_contain_text("(1x easy)")
    ask(page, "p99_wait < 0s")
    expect(answer.get_by_role("listitem").last).to_contain_text(re.compile(r"point \d+: .*wait \d"))


def test_a_sampled_baseline_keeps_its_mark(study_url, open_study):
    with Database(study_url) as db, db.write() as connection:
        ours = (baselines.c.study_id == 1, baselines.c.name == "greedy-srpt")
        sampled = connection.scalar(select(baselines.c.evaluation).where(*ours)) | {"exact": False}
        connection.execute(update(baselines).where(*ours).values(evaluation=sampled))
    row = open_study().page.locator("#points tr", has_text="greedy-srpt")
    expect(row.locator("td").nth(1)).to_contain_text("~")
    expect(row.locator("td").first).not_to_contain_text("~")


@pytest.mark.parametrize(
    ("search", "width"), [("", 380), ("?x=utilization", 800), ("?plot=parallel", 380)]
)
def test_baseline_names_are_whole_and_apart(front, open_study, search, width):
    page = open_study(search, width=width).page
    expect(page.locator("#front-plot")).to_contain_text("serverfilling-area")
    frame, *names = page.evaluate(
        """(names) => {
          const plot = document.querySelector("#front-plot");
          const lines = plot.querySelectorAll("text:not(:has(tspan)), tspan");
          const named = [...lines].filter((line) => names.includes(line.textContent));
          return [plot, ...named].map((one) => one.getBoundingClientRect().toJSON());
        }""",
        [baseline["name"] for baseline in front["baselines"]],
    )
    assert len(names) == len(front["baselines"])
    assert all(frame["left"] <= one["left"] and one["right"] <= frame["right"] for one in names)
    for a, b in combinations(names, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(across, down) < 3


def test_markup_in_names_stays_text_on_a_narrow_dark_page(open_study):
    page = open_study(width=380, color_scheme="dark").page
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#breakdown").get_by_role("rowheader", name=MARKUP)).to_be_visible()
    expect(page.locator("#breakdown .legendtext").get_by_text(MARKUP, exact=True)).to_have_count(2)
    assert page.title() == f"{MARKUP} · queuetune"
    assert_markup_is_inert(page)
    assert_fits(page)

    on_dark = layout(page)["font"]["color"]
    page.get_by_label("Switch between light and dark").click()
    assert layout(page)["font"]["color"] != on_dark
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_an_address_with_nonsense_in_it_still_opens(open_study):
    visitor = open_study("?x=nothing&colour=<b>&plot=7&compare=a,,&param.θ=x&point=99999")
    expect(visitor.page.locator("#point-problem")).to_contain_text("99999")
    expect(visitor.page.get_by_label("X axis")).to_have_value("avg_jct")
    visitor.forgive(404)


def test_scripts_write_numbers_as_python_does_and_tick_in_human_units(server, visit):
    page = visit(server.url, "/").page
    folder = page.locator("link[rel=icon]").get_attribute("href").removesuffix("icon.svg")
    values = [0, 0.0312, 1.07, 59.9, 59.97, 61, 3599.7, 4020, 86399.9, 298_449, 1.2e9]
    units = {"jct": "seconds", "prederr": "percent", "fairness": "fraction", "slowdown": "ratio"}
    units["wasted_gpu_seconds"] = "gpu_seconds"
    written = page.evaluate(
        """async ([folder, units, values]) => {
          const { formatValue } = await import(folder + "common/format.js");
          return units.map((unit) => values.map((value) => formatValue(unit, value)));
        }""",
        [folder, list(units.values()), values],
    )
    assert written == [[format_metric(name, value) for value in values] for name in units]

    def ticks(*arguments):
        script = "async ([at, given]) => (await import(at)).humanTicks(...given).ticktext"
        return page.evaluate(script, [folder + "plots/ticks.js", list(arguments)])

    assert ticks("seconds", 0, 90_000, {"most": 5}) == ["0", "6h", "12h", "18h", "1d"]
    assert ticks("seconds", 30, 200_000, {"log": True}) == ["1m", "10m", "1h", "6h", "1d"]
    assert ticks("percent", 0.1, 120, {"log": True, "floor": 0.1, "most": 4}) == [
        *("≤0.1%", "1%", "10%", "100%")
    ]
    assert ticks("count", 1, 3, {}) == ["1", "2", "3"]
