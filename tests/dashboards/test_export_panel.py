"""A point that is ruled out, over HTTP and on the page."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from queuetune.storage.tables import points
from queuetune.traces import generate
from queuetune.usecases.optimize import optimize
from tests.dashboards.visitor import MARKUP, assert_markup_is_inert
from tests.exporters.test_alerts import LONG_FIRST
from tests.support.server import problem, serve
from tests.support.studies import STARVING


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Every point puts long jobs first, and starves the held-out jobs."""
    path = tmp_path_factory.mktemp("study") / "study.db"
    jobs = generate("training", jobs=400, gpus=16, load=0.9)
    settings = Settings(site=Site(gpus=16, not_modelled=[MARKUP]))
    config = LONG_FIRST.replace(queues=[{"weight": 1, "max_size": 50_000}, {"weight": 2}])
    with Database(path) as db:
        optimize(db, jobs, settings, SearchOptions(evaluations=8))
        with db.write() as connection:
            for id_, later in connection.execute(select(points.c.id, points.c.holdout)).all():
                later = later and later | {"verdict": STARVING.model_dump(mode="json")}
                values = {"holdout": later, "config": config.to_dict()} if later else {"id": id_}
                connection.execute(update(points).where(points.c.id == id_).values(**values))
    with serve(f"sqlite:///{path}", "--no-run-studies") as running:
        yield running


@pytest.fixture(scope="module")
def point(server):
    return server.get("/v1/studies/1/front")["front"][0]["id"]


@pytest.mark.parametrize("path", ["export?", "export.zip?", "export?file=install.sh&"])
def test_no_route_gives_the_files_without_force(server, point, path):
    address = f"/v1/configs/{point}/{path}to=slurm"
    assert "8-GPU jobs starve" in problem(server.client.get(address), 422)
    assert server.client.get(f"{address}&force=true").status_code == 200


def test_the_page_asks_for_force_each_time_and_says_the_worst_first(server, point, visit):
    visitor = visit(server.url, f"/studies/1?point={point}")
    page = visitor.page
    page.get_by_role("button", name="Slurm", exact=True).click()
    expect(page.locator("#export-problem")).to_contain_text("add “Force” to export it")
    expect(page.locator("#export-result .file")).to_have_count(0)

    page.get_by_role("checkbox", name="Force").check()
    expect(page.get_by_label("Download install.sh")).to_be_visible()
    notes = page.locator("#export-result > *")
    expect(notes.nth(0)).to_contain_text("Worse than today")
    expect(notes.nth(1)).to_contain_text("Do not apply")
    expect(page.locator("#export-result section", has_text="Not modelled").first).to_contain_text(
        MARKUP
    )
    assert_markup_is_inert(page)

    for name in ("JSON", "Slurm"):
        page.get_by_role("button", name=name, exact=True).click()
    expect(page.locator("#export-problem")).to_contain_text("was not exported")
    visitor.forgive(422)
