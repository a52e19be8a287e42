import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from sqlalchemy import select, update

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.storage.tables import points
from queuetune.traces import read_trace
from queuetune.usecases.optimize import optimize
from tests.dashboards.visitor import MARKUP, PATIENCE_MS, Visitor
from tests.support.browser import chromium, find_chromium
from tests.support.server import EXAMPLES, SIGNED_IN, TOKENS

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def study_file(tmp_path_factory):
    """A SQLite file with the finished study 1. It and each first queue are named MARKUP."""
    path = tmp_path_factory.mktemp("study") / "study.db"
    with Database(path) as db:
        options = SearchOptions(evaluations=150, seed=1)
        optimize(db, read_trace(EXAMPLES / "jobs.csv"), Settings(gpus=32), options, name=MARKUP)
        with db.write() as connection:
            for id_, config in connection.execute(select(points.c.id, points.c.config)).all():
                config["queues"][0]["name"] = MARKUP
                connection.execute(update(points).where(points.c.id == id_).values(config=config))
    return path


@pytest.fixture(scope="module")
def study_url(study_file, tmp_path_factory):
    """The address of this module's own copy."""
    return f"sqlite:///{shutil.copy(study_file, tmp_path_factory.mktemp('copy'))}"


# Playwright keeps an event loop running on this thread, which other tests must not find.
@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("needs Chromium on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def sign_in(server, visit):
    """Opens a page of the module's `server`, which has TOKEN_ENV, with a token of this scope."""

    def as_scope(scope, path="/"):
        visitor = visit(server.url, path)
        visitor.page.get_by_label("Token").fill(TOKENS[scope])
        visitor.page.get_by_role("button", name="Sign in").click()
        visitor.page.wait_for_url(server.url + path)
        return visitor

    return as_scope


@pytest.fixture
def visit(browser):
    """Opens an address in a new profile. A console error or an outside request fails the test."""
    visitors = []
    with ExitStack() as stack:

        def open_page(origin, path="", width=1360, **options):
            context = browser.new_context(
                viewport={"width": width, "height": 900}, reduced_motion="reduce", **options
            )
            visitors.append(Visitor(stack.enter_context(context), origin))
            if origin in SIGNED_IN:
                form = {"token": TOKENS["admin"]}
                context.request.post(f"{origin}/login", form=form, max_redirects=0)
            visitors[-1].page.goto(origin + path)
            return visitors[-1]

        yield open_page
    assert [visitor.errors for visitor in visitors if visitor.errors] == []
    assert [url for visitor in visitors for url in visitor.outside_requests] == []
