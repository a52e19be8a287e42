"""Finding what came before a review: the last one of its cluster, and a change that was applied."""

import numpy as np

from queuetune.optimizer.advice.follow_up import on_one_clock
from queuetune.simulator.model.in_force import installed_of
from queuetune.simulator.model.names import FIRST_DATE
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.points import get_point
from queuetune.storage.records import Study
from queuetune.storage.reviews import PastReview, past_reviews
from queuetune.storage.studies import get_study
from queuetune.storage.workloads import load_workload
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.installed import recognised, with_installed

_MOST_GROWTH = 1.5
_FAMILIAR = 0.3
"""The part of the jobs that users of the earlier history must have sent."""


def with_recognised(db: Database, settings: Settings, jobs: Workload) -> Settings:
    """If the site shows a change that was advised here, that change is part of today."""
    site = settings.site
    if not site or site.fitted or (site.installed and site.installed.point):
        return settings
    point = recognised(db, site, (each.point for each in past_reviews(db) if each.point))
    return settings if point is None else with_installed(db, settings, point, jobs)


def last_review(
    db: Database, name: str, jobs: Workload, settings: Settings, before: int | None = None
) -> PastReview | None:
    """The latest of this cluster whose history ends earlier. `before` is a study's id."""
    for past in past_reviews(db, before):
        study = get_study(db, past.study)
        if (study.settings.scheduler, study.settings.mode) != (settings.scheduler, settings.mode):
            continue
        followed = _installed_point(settings) in {past.point, _installed_point(study.settings)}
        if followed and _installed_point(settings):
            if _comes_after(jobs, load_workload(db, study.workload)):
                return past
        elif _is_next_of(db, study, name, jobs, settings):
            return past
    return None


def last_front(db: Database, name: str, jobs: Workload, settings: Settings) -> int | None:
    """The study to start from: the last review's, or else the installed point's."""
    if past := last_review(db, name, jobs, settings):
        study = past.study
    elif point := _installed_point(settings):
        study = get_point(db, point).study
    else:
        return None
    return study if get_front(db, study).front else None


def _installed_point(settings: Settings) -> int | None:
    return installed.point if (installed := installed_of(settings)) else None


def _is_next_of(db: Database, study: Study, name: str, jobs: Workload, settings: Settings) -> bool:
    """Files of different clusters may have one name, and anonymous users of them one id."""
    sizes = study.settings.gpus, settings.gpus
    named, dated = study.name == name, jobs.submit_time[-1] >= FIRST_DATE
    if max(sizes) > _MOST_GROWTH * min(sizes) or not (named or (dated and jobs.has("user"))):
        return False
    earlier = load_workload(db, study.workload)
    familiar = np.isin(jobs.user, list(set(earlier.user))).mean() >= _FAMILIAR
    return bool(familiar) and _comes_after(jobs, earlier)


def _comes_after(jobs: Workload, earlier: Workload) -> bool:
    """Clocks that count from each history's own start do not say which came first."""
    last, own = earlier.submit_time[-1], jobs.submit_time[-1]
    if on_one_clock(jobs, earlier):
        return bool(own > last)
    return bool(max(own, last) < FIRST_DATE)
