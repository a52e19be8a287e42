"""`optimize` and `resume`."""

import time
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from queuetune.cli.options.common import AsJson, DatabaseUrl, SettingsOptions
from queuetune.cli.options.search import RayAddress, SearchFlags, StudyArgument, Workers
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import print_json
from queuetune.cli.render.progress import watching

if TYPE_CHECKING:
    from queuetune.optimizer.front import Front
    from queuetune.storage.database import Database

_LONGEST_START_SECONDS = 1.0


def optimize(
    trace: TraceArgument,
    settings: SettingsOptions,
    search: SearchFlags,
    reading: TraceOptions,
    name: Annotated[str | None, Option(help="The study's name. [default: the trace's]")] = None,
    warm_start: Annotated[
        int | None, Option(metavar="STUDY", help="Start from an earlier study's front.")
    ] = None,
    workers: Workers = None,
    ray: RayAddress = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Search for the best queues, and store them as a study."""
    started = _command_start()
    from queuetune.storage.database import Database
    from queuetune.storage.records import MAX_NAME
    from queuetune.usecases.optimize import optimize as run

    history, options = cache(lambda: reading.read(trace)), search.options()
    began = time.monotonic()
    cluster = settings.of_study(history)
    # Fitting a site is no part of the search's time.
    started += time.monotonic() - began if cluster.site else 0
    database = Database(db)
    with watching() as observer:
        jobs = history()
        front = run(
            database,
            jobs,
            cluster,
            options,
            site=None if cluster.site else "none",
            name=name or ("standard input" if trace == "-" else Path(trace).name[:MAX_NAME]),
            warm_start=warm_start,
            workers=workers,
            ray=ray,
            observer=observer,
            started=started,
        )
    print_result(database, front, as_json)


def resume(
    study: StudyArgument,
    evaluations: Annotated[int | None, Option(help="Try this many more configurations.")] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Go on for this much longer.")
    ] = None,
    workers: Workers = None,
    ray: RayAddress = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a stopped study, or extend a finished one."""
    started = _command_start()
    from queuetune.storage.database import Database
    from queuetune.usecases.optimize import resume as run

    database = Database(db)
    with watching() as observer:
        front = run(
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


def print_result(database: "Database", front: "Front", as_json: bool) -> None:
    from queuetune.cli.render.front_tables import print_front, print_next_steps
    from queuetune.usecases.searching.studies import get_study

    if as_json:
        print_json(front.model_dump(mode="json"))
        return
    study = get_study(database, front.study)
    print_front(study, front)
    print_next_steps(study, front)
