"""Read what a study found."""

import io
import json

from queuetune.base.errors import NotFoundError
from queuetune.base.spreadsheet import write_csv
from queuetune.optimizer.front import (
    ALL_RULED_OUT,
    BaselinePoint,
    Figures,
    Front,
    Point,
    cost,
    highlights,
    reference,
    too_few_tried,
)
from queuetune.optimizer.parts import size_of
from queuetune.simulator.installed_wording import about_installed
from queuetune.simulator.site_wording import describe_fitted_part
from queuetune.simulator.wording import exact_run_times_caveat
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.records import Study
from queuetune.storage.studies import get_study, read_study
from queuetune.usecases.fronts import measuring


def get_front(db: Database, study_id: int) -> Front:
    """The front and the baselines; of a running study, those so far."""
    with db.read() as connection:
        study = read_study(connection, study_id)
        front = points.read_front(connection, study)
        baselines = points.read_baselines(connection, study_id)
    objectives = study.objectives
    front.sort(key=lambda point: (*(cost(name, point) for name in objectives), point.id))
    no_choice = too_few_tried(study.options, study.progress) and not any(
        size_of(point.config) for point in front
    )
    against = reference(baselines)
    warnings = (*_about_ruled_out(front), *_about_unpredicted(study, baselines), *caveats(study))
    return Front(
        study=study_id,
        objectives=objectives,
        front=tuple(front),
        baselines=tuple(baselines),
        highlights={} if no_choice else highlights(front, objectives),
        trust=study.progress.trust if study.progress else None,
        reference=against.name if against else None,
        notices=(*study.notices, *warnings),
        warnings=warnings,
    )


def get_point(db: Database, point_id: int) -> Point:
    """A stored configuration with every metric. One that the search left out is measured now."""
    point = points.get_point(db, point_id)
    study = get_study(db, point.study)
    point = measuring.with_verdict(db, study, point)
    return measuring.completed(db, study, point) if measuring.lacks_figures(point) else point


def study_point(db: Database, study_id: int, point_id: int) -> Point:
    """A point, which must belong to this study."""
    point = get_point(db, point_id)
    if point.study != study_id:
        raise NotFoundError(
            f"Point {point_id} belongs to study {point.study}, not to study {study_id}."
        )
    return point


def caveats(study: Study) -> list[str]:
    """What goes with every answer from this study."""
    said = exact_run_times_caveat(study.settings) + describe_fitted_part(study.settings.cluster)
    said += about_installed(study.settings)
    if too_few_tried(study.options, study.progress):
        said.append(
            f"The budget allowed only {study.evaluations} configurations, too few for a front. "
            + more_budget(study)
        )
    return said


def more_budget(study: Study) -> str:
    return f"To search on: queuetune resume {study.id} --time-limit 600"


def _about_ruled_out(front: list[Point]) -> list[str]:
    count = sum(point.ruled_out is not None for point in front)
    if not count:
        return []
    if not any(point.verdict.feasible for point in front):
        return [ALL_RULED_OUT]
    if count < len(front):
        return [
            f"{count} of the front's {len(front)} points are ruled out: on the held-out jobs, "
            "some jobs wait longer and longer. They are shown, but never recommended."
        ]
    return [
        "Every point on the front is ruled out on the held-out jobs, so none can be recommended. "
        "A query also checks the points behind the front."
    ]


def _about_unpredicted(study: Study, baselines: list[BaselinePoint]) -> list[str]:
    """Without this, such a baseline is missing from a plot of the front for no visible reason."""
    errors = [name for name in study.objectives if name.endswith(("_prederr", "_schederr"))]
    return [
        f"{each.name} is too slow for this budget to give its {lacking[0]}. To measure it: "
        f"queuetune simulate --study {study.id} --policy {each.name} --predict-all"
        for each in baselines
        if not study.active and (lacking := [name for name in errors if name not in each.metrics])
    ]


def dominated_metrics(db: Database, study_id: int, count: int = 1000) -> list[dict[str, float]]:
    """The metrics of up to `count` stable points behind the front, to plot it against."""
    with db.read() as connection:
        return points.read_spread(connection, read_study(connection, study_id), count)


def front_csv(front: Front) -> str:
    """One row for each point and baseline, with the objectives first among the metrics."""
    everyone: list[Figures] = [*front.front, *front.baselines]
    stored = (name for each in everyone for name in each.metrics)
    metrics = list(dict.fromkeys([*front.objectives, *stored]))
    held_out = metrics if any(each.holdout for each in everyone) else []

    def cells(figures: Figures) -> list[object]:
        return [
            figures.verdict.state,
            figures.exact,
            *(figures.metrics.get(name) for name in metrics),
            *((figures.holdout or {}).get(name) for name in held_out),
        ]

    def standing(figures: Figures) -> list[object]:
        later = figures.holdout_verdict
        return [later.state if later else "", figures.ruled_out is not None]

    header = ["id", "baseline", "verdict", "exact", *metrics]
    header += [*(f"holdout_{name}" for name in held_out), "config", "holdout_verdict", "ruled_out"]
    rows = [
        [each.id, "", *cells(each), json.dumps(each.config.to_dict()), *standing(each)]
        for each in front.front
    ]
    rows += [["", each.name, *cells(each), "", *standing(each)] for each in front.baselines]
    file = io.StringIO()
    write_csv(file, header, rows)
    return file.getvalue()


def write_to_optuna(db: Database, study_id: int, storage_url: str) -> str:
    """Copy every evaluation to an Optuna storage, and give the name of the study there."""
    from queuetune.optimizer.engines.choice import require_optuna

    require_optuna()
    from queuetune.optimizer.engines.optuna_storage import to_optuna

    with db.read() as connection:
        study = read_study(connection, study_id)
        found = points.read_found(connection, study_id)
    name = f"{study.name} (study {study.id}, {len(found)} evaluations)"
    to_optuna(found, study.objectives, storage_url, name)
    return name
