"""The main job from end to end, on a made-up site."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from queuetune.base.value import Value
from queuetune.optimizer.front import Front
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.preferences.answer import Answer
from queuetune.optimizer.review.review import Review
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.traces import generate, write_trace
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.report import write_report
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.reviews.page import write_review
from queuetune.usecases.reviews.starting import review
from queuetune.usecases.searching.running import Observer
from queuetune.usecases.sites import write_site

JOBS = 2000
QUERY = "prederr <= 5% and fairness >= 0.8"
SITE = Site.parse(
    {
        "nodes": [{"count": 16, "gpus": 4}],
        "limits": {"user": {"jobs": 4}},
        "priority": {"age": 1000, "fair_share": 1000},
    }
)
# The front's predictions know true run times, so that `prederr` is the part that queues cause.
_SETTINGS = Settings.parse({"site": SITE, "predict_on": "exact"})
# No time limit, so that the demo shows the same front on every machine.
_SEARCH = SearchOptions(evaluations=120, max_queues=4)
_FIRST_DAY = datetime(2025, 3, 3, tzinfo=UTC)


class Demo(Value):
    """What the demo found, and where it put its files."""

    study: int
    review: Review
    front: Front
    answer: Answer
    trace: Path
    site: Path
    page: Path
    report: Path
    export: Path | None


def run_demo(
    db: Database,
    folder: Path,
    observer: Observer | None = None,
    on_step: Callable[[str], None] = lambda _: None,
) -> Demo:
    folder.mkdir(parents=True, exist_ok=True)
    trace, site, page = folder / "jobs.csv", folder / "site.yaml", folder / "review.html"
    write_trace(history := _history(), trace)
    write_site(SITE, site)
    found = review(db, history, _SETTINGS, _SEARCH, name="demo", observer=observer, on_step=on_step)
    on_step("Writing the pages")
    answer = query(db, found.study, QUERY)
    chosen = [point.id for point in (answer.best, found.advice.point) if point]
    return Demo(
        study=found.study,
        review=found,
        front=get_front(db, found.study),
        answer=answer,
        trace=trace,
        site=site,
        page=page,
        report=write_report(db, found.study, folder / "report.html", chosen),
        export=write_review(db, found, page),
    )


def _history() -> Workload:
    """A month of training jobs, with the starts that the site gives them."""
    jobs = generate("training", jobs=JOBS, gpus=SITE.total_gpus, load=0.6, seed=2, limits=True)
    columns = ("gpus", "duration", "time_limit", "user", "name")
    jobs = Workload.from_columns(
        jobs.submit_time + _FIRST_DAY.timestamp(), **{x: getattr(jobs, x) for x in columns}
    )
    return replace(jobs, recorded_start=Simulator(jobs, _SETTINGS).run(TODAY, False).start)
