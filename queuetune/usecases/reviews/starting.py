"""From a history to its review, in this process or by a worker."""

from collections.abc import Callable
from typing import Literal

from queuetune.optimizer.options import DEFAULT_EVALUATIONS, DEFAULT_PATIENCE, SearchOptions
from queuetune.optimizer.review.review import Review
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.records import Study
from queuetune.storage.reviews import add_review
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.traces import Trace, workload_of
from queuetune.usecases.optimize import optimize, study_settings
from queuetune.usecases.reviews.concluding import review_of
from queuetune.usecases.reviews.earlier import last_front, with_recognised
from queuetune.usecases.searching.running import Observer
from queuetune.usecases.searching.studies import create_study

SEARCH_SECONDS = 60
"""Half of a study's usual time, since a review has more to do, and builds on the last one."""


def review(
    db: Database,
    workload: Workload | Trace,
    settings: Settings,
    options: SearchOptions | None = None,
    *,
    site: Literal["fit", "none"] | None = None,
    installed: int | None = None,
    name: str = "workload",
    warm_start: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    observer: Observer | None = None,
    on_step: Callable[[str], None] = lambda _: None,
) -> Review:
    """Say why jobs wait, what to change, what nodes would buy and how good finish times would be.

    The arguments are those of `optimize`. The search starts from the front of the cluster's last
    review. `on_step` is told of each part of the work after the search, as it begins.
    """
    jobs = workload_of(workload)
    settings = with_recognised(db, study_settings(db, workload, settings, site, installed), jobs)
    front = optimize(
        db,
        workload,
        settings,
        review_options(options),
        site=None if settings.site else "none",
        name=name,
        warm_start=warm_start or last_front(db, name, jobs, settings.resolved(jobs)),
        workers=workers,
        ray=ray,
        observer=observer,
    )
    add_review(db, front.study)
    return review_of(db, front.study, on_step)


def queue_review(
    db: Database,
    workload_id: int,
    settings: Settings,
    options: SearchOptions,
    *,
    name: str | None = None,
    warm_start: int | None = None,
) -> Study:
    """Queue a review's study for a worker. Once that is done, `review_of` gives the review."""
    jobs, name = load_workload(db, workload_id), name or get_workload(db, workload_id).name
    settings = with_recognised(db, settings, jobs)
    start = warm_start or last_front(db, name, jobs, settings.resolved(jobs))
    study = create_study(
        db, workload_id, settings, review_options(options), name=name, warm_start=start
    )
    add_review(db, study.id)
    return study


def review_options(options: SearchOptions | None) -> SearchOptions:
    options = options or SearchOptions()
    if options.evaluations or options.time_limit:
        return options
    return options.replace(
        evaluations=DEFAULT_EVALUATIONS,
        time_limit=SEARCH_SECONDS,
        patience=options.patience or DEFAULT_PATIENCE,
    )
