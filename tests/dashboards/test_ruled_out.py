"""The report and the served page agree on which points may be recommended."""

import numpy as np
import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.storage.tables import points
from queuetune.traces import generate
from queuetune.usecases.fronts import measuring, report
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.optimize import optimize
from tests.dashboards.visitor import trace
from tests.support.studies import STARVING

SIGNS = {"avg_jct": "≤", "avg_prederr": "≤", "avg_fairness": "≥"}
UNITS = {"avg_jct": "s", "avg_prederr": "%", "avg_fairness": ""}


def rule_out(db, share, seed):
    """Makes a share of the checked points starve the held-out jobs."""
    rng = np.random.default_rng(seed)
    with db.write() as connection:
        for id_, later in connection.execute(select(points.c.id, points.c.holdout)).all():
            if later and rng.random() < share:
                later["verdict"] = STARVING.model_dump(mode="json")
                connection.execute(update(points).where(points.c.id == id_).values(holdout=later))


@pytest.fixture
def db(monkeypatch):
    monkeypatch.setattr(report, "_SECONDS", 0)
    monkeypatch.setattr(report, "_REPLACING_SECONDS", 600)
    with Database() as database:
        jobs = generate("training", jobs=400, gpus=16, load=0.9)
        optimize(database, jobs, Settings(gpus=16), SearchOptions(evaluations=40))
        yield database


@pytest.mark.parametrize("seed", [0, 1])
def test_the_reports_answers_are_the_servers(db, seed, visit, tmp_path):
    rule_out(db, 0.4, seed)
    front, rng = get_front(db, 1), np.random.default_rng(seed)
    ruled_out = [point.id for point in front.front if point.ruled_out]
    assert 0 < len(ruled_out) < len(front.front)
    page = visit(report.write_report(db, 1, tmp_path / "report.html").as_uri(), offline=True).page
    assert trace(page, "Ruled out")["customdata"] == ruled_out

    named = set()
    for _ in range(60):
        chosen = [name for name in SIGNS if rng.random() < 0.6] or ["avg_jct"]
        values = {
            name: front.front[rng.integers(len(front.front))].metrics[name] for name in chosen
        }
        text = " and ".join(f"{n} {SIGNS[n]} {value:.6f}{UNITS[n]}" for n, value in values.items())
        served = query(db, 1, text)
        page.locator("#query").evaluate(
            "(input, text) => { input.value = text; input.form.requestSubmit(); }", text
        )
        shown = page.locator("#answer")
        if served.best is None:
            expect(shown).to_contain_text(f"None of {served.considered} points matches")
            continue
        named.add(served.best.id)
        expect(shown.get_by_role("button").first).to_have_text(f"point {served.best.id}")
        expect(shown).to_contain_text(f"Matches: {served.match_count} of {served.considered} ")
        expect(shown).to_contain_text("✓" if served.holds_out else "✗")
    assert len(named) > 1
    assert not named & set(ruled_out)


def test_a_front_that_is_all_ruled_out_gets_no_cards(db, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "check_replacements", lambda *_: None)
    rule_out(db, 1, 0)
    first, second = (point.id for point in get_front(db, 1).front[:2])
    address = report.write_report(db, 1, tmp_path / "report.html").as_uri()
    page = visit(f"{address}?compare={first},{second}", offline=True).page
    expect(page.locator("#warnings")).to_contain_text("none can be recommended")
    expect(page.locator("#picks .pick")).to_have_count(0)
    expect(page.locator("#point-tags")).to_contain_text("Ruled out")
    expect(page.locator("#comparison").get_by_text("ruled out: starvation")).to_have_count(2)
    page.get_by_role("slider", name="Average JCT").fill("40")
    expect(page.locator("#answer")).to_have_text("No point can be recommended.")
