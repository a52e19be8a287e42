"""The report and the served page agree on which points may be recommended."""

import numpy as np
import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments import budgets
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.storage.tables import points
from queuetune.traces import generate
from queuetune.usecases.fronts import report
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.optimize import optimize
from tests.dashboards.sliding import slide_and_compare
from tests.dashboards.visitor import trace
from tests.support.studies import STARVING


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
    monkeypatch.setattr(report, "_advice_or_refusal", lambda *_: {"refusal": "Left out."})
    with Database() as database:
        jobs = generate("training", jobs=400, gpus=16, load=0.9)
        optimize(database, jobs, Settings(gpus=16), SearchOptions(evaluations=40))
        yield database


@pytest.mark.parametrize("share", [0.4, 1])
def test_other_points_stand_in_for_the_fronts_ruled_out_ones(db, share, visit, tmp_path):
    rule_out(db, share, 0)
    ruled_out = [point.id for point in get_front(db, 1).front if point.ruled_out]
    assert ruled_out
    page = visit(report.write_report(db, 1, tmp_path / "report.html").as_uri(), offline=True).page
    assert trace(page, "Ruled out")["customdata"] == ruled_out
    named = slide_and_compare(page, db, np.random.default_rng(0), moves=20)
    assert named - {None}
    assert not named & set(ruled_out)


def test_a_front_that_is_all_ruled_out_gets_no_cards(db, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "LONGEST", 0)
    rule_out(db, 1, 0)
    first, second = (point.id for point in get_front(db, 1).front[:2])
    address = report.write_report(db, 1, tmp_path / "report.html").as_uri()
    page = visit(f"{address}?compare={first},{second}", offline=True).page
    expect(page.locator("#warnings")).to_contain_text("none can be recommended")
    expect(page.locator("#picks .pick")).to_have_count(0)
    expect(page.locator("#point-tags")).to_contain_text("Ruled out")
    expect(page.locator("#comparison").get_by_text("ruled out: starvation")).to_have_count(2)
    page.get_by_role("slider", name="Average JCT").fill("40")
    expect(page.locator("#answer")).to_contain_text("No point can be recommended.")
    expect(page.locator("#answer")).to_contain_text("could not afford")
