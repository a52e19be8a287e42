"""From a workload to a stored front in one call."""

import time
from typing import Literal

from queuetune.base.errors import InputError
from queuetune.optimizer.front import Front
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.names import FIT, NO_SITE
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.storage.ownership import Ownership
from queuetune.storage.presence import Presence
from queuetune.storage.studies import reopen_study
from queuetune.storage.workloads import add_workload
from queuetune.traces import Trace, workload_of
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.searching.running import Observer, Resources, run_owned
from queuetune.usecases.searching.studies import (
    WarmStart,
    check_options,
    create_study,
    starting_points,
    with_more_budget,
)
from queuetune.usecases.settings import settings_for, with_usual_site


def optimize(
    db: Database,
    workload: Workload | Trace,
    settings: Settings,
    options: SearchOptions | None = None,
    *,
    site: Literal["fit", "none"] | None = None,
    installed: int | None = None,
    name: str = "workload",
    warm_start: WarmStart = None,
    workers: int | None = None,
    ray: str | None = None,
    observer: Observer | None = None,
    started: float | None = None,
) -> Front:
    """Store the jobs, search in this process, and give the front.

    A gang history with recorded starts gets a fitted site, unless the settings have a site or a
    target, or `site` is "none". `warm_start` is an earlier study's id, or configurations, to start
    from. `observer` gets the study after each step. The time limit counts from `started`, a
    `time.monotonic()` that defaults to now, and leaves out the fit.

    `installed` is a stored point that is part of today. With no site in the settings, that of its
    study is then taken in place of a fit.
    """
    used = 0.0 if started is None else time.monotonic() - started
    settings = study_settings(db, workload, settings, site, installed)
    since = time.monotonic() - used
    # Bad input is refused before the jobs are stored, so that it leaves nothing behind.
    checked = Simulator(workload_of(workload), settings)
    starts = starting_points(db, warm_start, checked.settings)
    check_options(options or SearchOptions(), checked.settings, checked.workload)
    with Resources(workers, ray).evaluator() as evaluator, Presence(db) as presence:
        stored = add_workload(db, workload, name, reuse=True)
        study = create_study(
            db, stored.id, settings, options, warm_start=starts, owner=presence.token
        )
        ownership = Ownership(db, study.id, presence.token)
        run_owned(ownership, evaluator, elapsed=lambda: time.monotonic() - since, observer=observer)
    return get_front(db, study.id)


def study_settings(
    db: Database,
    history: Workload | Trace,
    settings: Settings,
    site: str | None,
    installed: int | None,
) -> Settings:
    """With the site that `optimize` would search on."""
    if site not in (None, FIT, NO_SITE):
        raise InputError('`site` takes "fit" or "none". A site itself goes in Settings(site=…).')
    if site and settings.site:
        raise InputError(f"The settings have a site already. Leave out that, or site={site!r}.")
    given = dict(settings) | {"site": site or settings.site}
    if installed is None:
        return settings_for(with_usual_site(given, history), lambda: history)
    from queuetune.usecases.installed import installed_settings

    return installed_settings(db, given, installed, lambda: history)


def resume(
    db: Database,
    study_id: int,
    *,
    evaluations: int | None = None,
    time_limit: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    observer: Observer | None = None,
    started: float | None = None,
) -> Front:
    """Go on with a stopped study in this process, and give its front.

    It ends as it would have without the stop; or, given `evaluations` or `time_limit`, after that
    many more evaluations or seconds. The other arguments are those of `optimize`.
    """
    since = time.monotonic() if started is None else started
    with Resources(workers, ray).evaluator() as evaluator, Presence(db) as presence:
        reopen_study(db, study_id, with_more_budget(evaluations, time_limit), presence.token)
        ownership = Ownership(db, study_id, presence.token)
        run_owned(ownership, evaluator, elapsed=lambda: time.monotonic() - since, observer=observer)
    return get_front(db, study_id)
