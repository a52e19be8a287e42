"""A study's page, its link, its brief, its report and the commands all say the same."""

import re
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.wording import format_metric
from queuetune.storage.database import Database
from queuetune.usecases.fronts import report
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.optimize import optimize
from tests.api.changes import study_of_caps
from tests.dashboards.sliding import params_of, settled
from tests.dashboards.visitor import assert_fits, downloaded
from tests.support.advisable import GPUS, one_gpu_jobs
from tests.support.server import EXAMPLES, serve

POOL, SITE = 1, 2
BOUNDS = (
    *("schederr <= 10%", "prederr <= 5%", "jct <= 1.2x", "wait <= 0.9x today", "queues <= 3"),
    *("fairness >= θ", "p99_wait <= limit", "(queues = 2 or not schederr > 3%)"),
)
GOALS = ("", "", "minimize avg_jct", "minimize p90_wait", "maximize avg_fairness")


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """On the pool the advice is to add queues, and on the site to raise a cap."""
    jobs = one_gpu_jobs(1, count=800, load=0.5)
    jobs = replace(jobs, submit_time=np.repeat(jobs.submit_time[::40], 40))
    with Database(tmp_path_factory.mktemp("views") / "x.db") as opened:
        optimize(
            opened, jobs, Settings(gpus=GPUS, predict_on="limit"), SearchOptions(evaluations=24)
        )
        study_of_caps(opened, vary="caps,queues", evaluations=16)
        yield opened


@pytest.fixture(scope="module")
def server(db):
    with serve(str(db), "--no-run-studies") as running:
        yield running


@pytest.fixture
def open_page(server, visit):
    def opened(study, width=1360, **view):
        page = visit(server.url, f"/studies/{study}?{urlencode(view)}", width=width).page
        # A point's plots are a simulation each, and choose nothing.
        page.route("**/breakdown", lambda route: route.fulfill(body=""))
        settled(page)
        return page

    return opened


@pytest.fixture
def report_of(db, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_parts", lambda *_, **__: ({}, {}))

    def opened(study, page):
        path = tmp_path / "report.html"
        path.write_text(report.report_html(db, study, address=urlencode(settled(page))), "utf-8")
        return visit(path.as_uri(), offline=True).page

    return opened


def ask(page, text):
    page.get_by_label("Preference").fill(text)
    page.keyboard.press("Enter")
    settled(page)


def advise(page):
    page.get_by_role("button", name="Advise within my bounds").click()
    settled(page)


def brief_of(page):
    return downloaded(page, page.get_by_role("button", name="One-page brief")).path().read_text()


def headline_in(brief, page):
    parse = "html => new DOMParser().parseFromString(html, 'text/html')"
    return page.evaluate(f"{parse}.querySelector('.headline').textContent", brief)


def answer_of(page):
    """The best match, or none; whether it is on schederr; and whether it holds out."""
    settled(page, "#answer")
    text = page.locator("#answer").text_content()
    best = re.search(r"Best match: point (\d+)", text)
    return best and int(best[1]), "The same on schederr" in text, "✓" in text


def said_by(page):
    settled(page)
    advice = page.locator("#advice-text > p").first.text_content().removesuffix("\n")
    return answer_of(page), " ".join(advice.split())


def slide(rng, *pages):
    if count := pages[0].get_by_role("slider").count():
        which, stop = int(rng.integers(count)), str(rng.integers(101))
        for page in pages:
            page.get_by_role("slider").nth(which).fill(stop)
            settled(page, "#answer")


@pytest.mark.parametrize("seed", range(5))
def test_random_views_get_one_point_and_one_advice_everywhere(seed, db, open_page, report_of, cli):
    rng, study = np.random.default_rng(seed), (POOL, POOL, SITE)[seed % 3]
    page = open_page(study)
    today = rng.choice(["easy", "fcfs"]) if study == POOL else "today"
    if study == POOL:
        page.get_by_label("Today you run").select_option(today)
    bounds = rng.choice(BOUNDS, rng.integers(1, 3), replace=False)
    ask(page, f"{' and '.join(bounds)} {GOALS[seed % len(GOALS)]}")
    slide(rng, page)
    baseline = rng.choice([each.name for each in get_front(db, study).baselines])
    page.get_by_label("Baseline beside the point").select_option(baseline)
    if seed:
        advise(page)
    said, address = said_by(page), settled(page)
    assert address.get("query", "").endswith(GOALS[seed % len(GOALS)])

    text = address.get("query", "")
    given = [f"--param={name}={value}" for name, value in params_of(address).items()]
    answer = cli("query", study, text.replace("today", today), *given, "--db", db, "--json").json
    usable = answer["schederr"] or answer
    best = usable["best"] and usable["best"]["id"]
    assert said[0] == (best, bool(answer["schederr"]), bool(usable["holds_out"]))
    asked = [text, *given] if "advise" in address else []
    advice = cli("advise", study, *asked, "--current", today, "--db", db, "--json").json
    assert said[1].startswith(f"{advice['recommendation']} {advice['headline']}")
    assert headline_in(brief_of(page), page) == advice["headline"]

    offline = report_of(study, page)
    page.reload()
    for each in (page, offline):
        assert said_by(each) == said
        opened = best or get_front(db, study).highlights["balanced"]
        expect(each.locator("#point-title")).to_have_text(f"Point {opened}")
        expect(each.get_by_label("Baseline beside the point")).to_have_value(baseline)
    page.route("**/advice?*", lambda route: None)
    for _ in range(4):
        slide(rng, page, offline)
        assert params_of(settled(offline, "#answer")) == params_of(settled(page, "#answer"))
        assert answer_of(offline) == answer_of(page)


def test_advice_goes_by_what_is_typed_and_its_link_and_clear_agree(open_page):
    page = open_page(POOL)
    own, pill = said_by(page), page.locator("#advice-text .pill")
    expect(pill).to_have_text("change")
    page.get_by_label("Preference").fill("jct <= 1s")
    advise(page)
    expect(pill).to_have_text("keep")
    assert headline_in(brief_of(page), page) in said_by(page)[1]

    page.get_by_label("Today you run").select_option("fcfs")
    reader = open_page(POOL, **settled(page))
    assert said_by(reader) == said_by(page)
    expect(reader.get_by_label("Today you run")).to_have_value("fcfs")
    expect(reader.locator("#advice-basis")).to_contain_text("1s minimize avg_wait”, against fcfs")
    expect(reader.locator("#picks")).to_contain_text("fcfs: ")

    page.get_by_label("Today you run").select_option("easy")
    page.get_by_role("button", name="Clear").click()
    assert (said_by(page), settled(page)) == (own, {})
    ask(page, "jct <= 1s")
    expect(page.locator("#advice-basis")).to_contain_text("leaves out your preference")


def test_a_report_holds_the_advice_to_keep_and_praises_no_card(open_page, visit, tmp_path):
    page = open_page(SITE, query="jct <= 1s", advise=1, compare="today")
    downloaded(page, page.get_by_role("link", name="Report")).save_as(tmp_path / "report.html")
    offline = visit((tmp_path / "report.html").as_uri(), width=390, offline=True).page
    assert said_by(offline) == said_by(page)
    expect(offline.locator("#advice-text .pill")).to_have_text("keep")
    expect(offline.locator("#picks-note")).to_contain_text("apply none of them")
    expect(offline.locator("#picks .good")).to_have_count(0)
    expect(offline.locator("#comparison thead")).to_contain_text("Today")
    offline.get_by_role("button", name="Open the candidate").click()
    expect(offline.locator("#point-tags")).to_contain_text("Not advised")

    offline.get_by_role("slider", name="Average JCT").fill("90")
    expect(offline.locator("#advice-basis")).to_contain_text("does not follow the sliders")
    offline.get_by_role("button", name="Reset").click()
    assert said_by(offline) == said_by(page)
    assert_fits(offline)


def test_a_point_stands_beside_one_baseline_on_the_same_jobs(db, server, open_page):
    advised = server.client.post(f"/v1/studies/{POOL}/advice", json={}).json()["point"]
    baselines = {each.name: each for each in get_front(db, POOL).baselines}
    page = open_page(POOL, width=390, point=advised["id"])
    expect(page.locator("#point-tags")).to_contain_text("Advised")
    for name in ("easy", "fcfs"):
        other = baselines[name]
        for label, metric in (("Average JCT", "avg_jct"), ("Average fairness", "avg_fairness")):
            parts = (advised["metrics"], other.metrics, advised["holdout"], other.holdout)
            cells = page.locator("#point-figures tr", has_text=label).locator("td")
            starts = [re.compile(f"^{format_metric(metric, x[metric])}") for x in parts]
            expect(cells).to_have_text(starts)
        page.get_by_label("Baseline beside the point").select_option("fcfs")

    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_role("button", name="Add today").click()
    page.reload()
    expect(page.locator("#comparison thead th")).to_contain_text(["Point", "Today: easy"])
    cells = page.locator("#comparison tr", has_text="Average JCT").locator("td")
    expect(cells.last).to_contain_text(format_metric("jct", baselines["easy"].holdout["avg_jct"]))
    # In one step, since the table is drawn anew as the page's other parts arrive.
    edge = "document.querySelector('#comparison tbody td:last-child').getBoundingClientRect().right"
    assert 0 < page.evaluate(edge) <= 390
    assert_fits(page)


@pytest.mark.parametrize(
    "text", ["worst_user_wait_ratio <= θ", "no user's mean wait more than triples"]
)
def test_a_bound_on_losses_is_answered_by_the_advice(text, server, open_page, report_of):
    page = open_page(SITE)
    ask(page, text)
    asked = {"query": text, "params": params_of(settled(page))}
    advice = server.client.post(f"/v1/studies/{SITE}/advice", json=asked).json()
    for each in (page, report_of(SITE, page)):
        expect(each.locator("#answer")).to_contain_text(f"Advised: point {advice['point']['id']}")
        expect(each.locator("#point-title")).to_have_text(f"Point {advice['point']['id']}")
        expect(each.locator("#advice-basis")).to_contain_text(advice["reading"])
        expect(each.locator("#query-problem")).to_be_hidden()
    assert advice["reading"] in brief_of(page)


def test_theta_reaches_a_point_that_holds_and_can_be_typed(cli, visit, tmp_path):
    url = f"sqlite:///{tmp_path / 'sacct.db'}"
    options = ("--gpus", 32, "--evaluations", 16, "--site", "none", "--db", url, "--json")
    cli("optimize", EXAMPLES / "sacct.txt", *options, "--objectives", "avg_jct,avg_fairness")
    with ExitStack() as stack:
        front = get_front(stack.enter_context(Database(url)), 1).front
        server = stack.enter_context(serve(url, "--no-run-studies"))
        page = visit(server.url, "/studies/1?query=fairness>=θ").page
        settled(page, "#answer")
        page.get_by_role("slider", name="θ").fill("0")
        assert answer_of(page)[2]
        loosest = float(settled(page, "#answer")["param.θ"])
        assert loosest < min(point.metrics["avg_fairness"] for point in front) - 0.02
        page.get_by_role("spinbutton", name="θ").fill("0.05")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_contain_text("avg_fairness ≥ 0.05 ")
        page.close()
