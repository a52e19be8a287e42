"""How long the page of a large study takes to open in Chromium.

    python -m benchmarks.study_page [--searched 50000]

The clock runs from asking for the page until the front is drawn and painted. Each visit has an
empty browser cache, and the first also has a server that has just started.
What the page reads depends on how many evaluations are stored, not on their values. So by default
1,000 come from a real search, and copies of the dominated ones make up the rest.
Exits with 1 if a visit takes longer than the limit.
"""

import argparse
import statistics
import sys
import tempfile
from urllib.parse import urljoin

from playwright.sync_api import Browser
from sqlalchemy import insert, select, update

from benchmarks.large_study import large_study
from queuetune.storage.database import Database
from queuetune.storage.tables import points, studies
from tests.support.browser import chromium, find_chromium
from tests.support.server import TOKENS, Server, serve

LIMIT_SECONDS = 2.0
SMALL_STUDY = 200
VISITS = 3

# Two frames after the points exist, the first frame that holds them is on the screen.
_WATCH = """
const watch = () => document.querySelector("#front-plot .point")
  ? requestAnimationFrame(() => requestAnimationFrame(() => window.paintedAt = performance.now()))
  : requestAnimationFrame(watch);
watch();
"""


def pad(db: Database, study: int, evaluations: int) -> None:
    """Store the study's dominated points again and again, until it has this many."""
    with db.write() as connection:
        dominated = select(points).where(points.c.study_id == study, ~points.c.on_front)
        rows = [
            {name: value for name, value in row.items() if name != "id"}
            for row in connection.execute(dominated).mappings()
        ]
        this = studies.c.id == study
        stored = connection.execute(select(studies.c.evaluations).where(this)).scalar_one()
        for first in range(stored, evaluations, len(rows)):
            numbers = range(first, evaluations)
            copies = [row | {"number": n} for row, n in zip(rows, numbers, strict=False)]
            connection.execute(insert(points), copies)
        connection.execute(update(studies).where(this).values(evaluations=max(stored, evaluations)))


def visit(browser: Browser, address: str) -> float:
    """Seconds until the front is on the screen."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        form = {"token": TOKENS["admin"]}
        context.request.post(urljoin(address, "/login"), form=form, max_redirects=0)
        page = context.new_page()
        page.set_default_timeout(600_000)
        page.add_init_script(_WATCH)
        page.goto(address, wait_until="commit")
        milliseconds: float = page.wait_for_function("() => window.paintedAt").json_value()
        # The open point is simulated afterwards, which must not run into the next visit.
        page.wait_for_selector("#breakdown .main-svg")
        return milliseconds / 1000


def measure(server: Server, browser: Browser, study: int) -> list[float]:
    stored = server.get(f"/v1/studies/{study}")["evaluations"]
    visits = [visit(browser, f"{server.url}/studies/{study}") for _ in range(VISITS)]
    front = server.get(f"/v1/studies/{study}/front")["front"]
    print(
        f"{stored:>7,} evaluations, {len(front):>3} on the front   first {visits[0]:.2f} s   "
        f"median {statistics.median(visits):.2f} s   slowest {max(visits):.2f} s "
        f"(limit {LIMIT_SECONDS:g})"
    )
    return visits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="keeps the study for the next run (default: a temporary file)")
    parser.add_argument("--evaluations", type=int, default=50_000)
    parser.add_argument("--searched", type=int, default=1000, help="how many are not copies")
    arguments = parser.parse_args()
    if not find_chromium():
        sys.exit("This needs Chromium on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.db or f"sqlite:///{folder}/benchmark.db"
        with Database(url) as db:
            ids = [large_study(db, size) for size in (arguments.searched, SMALL_STUDY)]
            pad(db, ids[0], arguments.evaluations)
        with serve(url, "--no-run-studies") as server, chromium() as browser:
            large, small = (measure(server, browser, study) for study in ids)
    ratio = statistics.median(large) / statistics.median(small)
    print(f"The large study takes {ratio:.2f} times as long as the small one.")
    sys.exit(max(large) > LIMIT_SECONDS)


if __name__ == "__main__":
    main()
