"""A study's points are changes to its own today, so another today needs a study of its own."""

from collections.abc import Callable

from queuetune.storage.database import Database
from queuetune.storage.ownership import Ownership
from queuetune.storage.points import read_front
from queuetune.storage.presence import Presence
from queuetune.storage.studies import get_study, studies_named
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.usecases.installed import with_installed
from queuetune.usecases.searching.running import Resources, run_owned
from queuetune.usecases.searching.studies import create_study

_MOST_STARTS, _MOST_EVALUATIONS, _MOST_SECONDS = 100, 400, 60.0


def study_with_installed(
    db: Database, study_id: int, point_id: int, before_search: Callable[[], None] = lambda: None
) -> int:
    """The id of the study itself, if the point is part of its today; or else of a small one that
    goes on from its front, on the same history. That is searched here, once.
    """
    study = get_study(db, study_id)
    settings = with_installed(db, study.settings, point_id, load_workload(db, study.workload))
    if settings == study.settings:
        return study_id
    name = f"study {study_id} with point {point_id} installed"
    for made in studies_named(db, study.workload, name):
        if made.state == "done" and made.settings == settings:
            return made.id
    before_search()
    with db.read() as connection:
        starts = [x.config for x in sorted(read_front(connection, study), key=lambda x: x.id)]
    starts = starts[:: len(starts) // _MOST_STARTS + 1]
    options = study.options.replace(
        evaluations=min(study.options.evaluations or _MOST_EVALUATIONS, _MOST_EVALUATIONS),
        time_limit=_MOST_SECONDS,
        # Or the shorter time would choose fewer of them.
        latest_jobs=study.options.latest_jobs or get_workload(db, study.workload).jobs,
    )
    with Resources().evaluator() as evaluator, Presence(db) as presence:
        made = create_study(
            db,
            study.workload,
            settings,
            options,
            name=name,
            warm_start=starts,
            owner=presence.token,
        )
        ownership = Ownership(db, made.id, presence.token)
        run_owned(ownership, evaluator)
    return made.id
