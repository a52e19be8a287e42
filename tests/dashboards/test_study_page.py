"""The page of a finished study, in Chromium."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from queuetune.simulator.wording import format_metric
from tests.dashboards.visitor import (
    MARKUP,
    assert_fits,
    assert_markup_is_inert,
    downloaded,
    layout,
    trace,
)
from tests.support.server import serve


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
    assert trace(page, "Baselines")["text"][:2] == ["fcfs", "easy"]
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
