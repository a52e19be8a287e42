"""`optimize` and `resume`."""

import time

import queuetune
from queuetune.cli.options.common import DATABASE, INSTALLED, AsJson, SettingsOptions
from queuetune.cli.options.headings import expert, option
from queuetune.cli.options.search import (
    RAY,
    WORKERS,
    PreferenceArgument,
    SearchFlags,
    StudyArgument,
    study_name,
)
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import print_json
from queuetune.cli.render.progress import watching

_LONGEST_START_SECONDS = 1.0


def optimize(
    trace: TraceArgument,
    settings: SettingsOptions,
    search: SearchFlags,
    reading: TraceOptions,
    preference: PreferenceArgument = "",
    name: str | None = option("The study's name. [default: the trace's]"),
    installed: int | None = INSTALLED,
    warm_start: int | None = expert("Start from an earlier study's front.", "STUDY"),
    workers: int | None = WORKERS,
    ray: str | None = RAY,
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Search for the best changes, and store them as a study."""
    started = _command_start()
    from queuetune.usecases.optimize import optimize as run

    history, options = reading.when_needed(trace), search.options().replace(preference=preference)
    began = time.monotonic()
    cluster = settings.of_study(history, installed, db)
    # Fitting a site is no part of the search's time.
    started += time.monotonic() - began if cluster.site else 0
    database = queuetune.Database(db)
    with watching() as observer:
        front = run(
            database,
            history(),
            cluster,
            options,
            site=None if cluster.site else "none",
            name=name or study_name(trace),
            warm_start=warm_start,
            workers=workers,
            ray=ray,
            observer=observer,
            started=started,
        )
    print_result(database, front, as_json)


def resume(
    study: StudyArgument,
    evaluations: int | None = option("Try this many more configurations."),
    time_limit: float | None = option("Search for this much longer.", "SECONDS"),
    workers: int | None = WORKERS,
    ray: str | None = RAY,
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Go on with a stopped study, or extend a finished one."""
    started = _command_start()
    database = queuetune.Database(db)
    with watching() as observer:
        front = queuetune.resume(
            database,
            study,
            evaluations=evaluations,
            time_limit=time_limit,
            workers=workers,
            ray=ray,
            observer=observer,
            started=started,
        )
    print_result(database, front, as_json)


def _command_start() -> float:
    """Python's own start was all computing, so the CPU time used tells how long ago it was."""
    return time.monotonic() - min(time.process_time(), _LONGEST_START_SECONDS)


def print_result(database: "queuetune.Database", front: "queuetune.Front", as_json: bool) -> None:
    from queuetune.cli.render.front_tables import print_front, print_next_steps

    if as_json:
        print_json(front)
        return
    study = queuetune.get_study(database, front.study)
    print_front(study, front)
    print_next_steps(study, front)
