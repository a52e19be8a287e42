"""Read what a study found."""

import io
import json

from queuetune.base.spreadsheet import write_csv
from queuetune.optimizer.front import Figures, Front, cost, highlights
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.points import get_point
from queuetune.storage.studies import read_study

__all__ = ["dominated_metrics", "front_csv", "get_front", "get_point", "write_to_optuna"]


def get_front(db: Database, study_id: int) -> Front:
    """The front and the baselines; of a running study, those so far."""
    with db.read() as connection:
        study = read_study(connection, study_id)
        front = points.read_front(connection, study)
        baselines = points.read_baselines(connection, study_id)
    objectives = study.options.objectives
    front.sort(key=lambda point: (*(cost(name, point) for name in objectives), point.id))
    return Front(
        study=study_id,
        objectives=objectives,
        front=tuple(front),
        baselines=tuple(baselines),
        highlights=highlights(front, objectives),
        notices=study.notices,
    )


def dominated_metrics(db: Database, study_id: int, count: int = 1000) -> list[dict[str, float]]:
    """The metrics of up to `count` stable points behind the front, to plot it against."""
    with db.read() as connection:
        evaluations = points.read_spread(connection, read_study(connection, study_id), count)
    return [each["metrics"] for each in evaluations if each["verdict"]["feasible"]]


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

    header = ["id", "baseline", "verdict", "exact", *metrics]
    rows = [
        *([each.id, "", *cells(each), json.dumps(each.config.to_dict())] for each in front.front),
        *(["", each.name, *cells(each), ""] for each in front.baselines),
    ]
    file = io.StringIO()
    write_csv(file, [*header, *(f"holdout_{name}" for name in held_out), "config"], rows)
    return file.getvalue()


def write_to_optuna(db: Database, study_id: int, storage_url: str) -> str:
    """Copy every evaluation to an Optuna storage, and give the name of the study there."""
    from queuetune.optimizer.engines.optuna_storage import to_optuna

    with db.read() as connection:
        study = read_study(connection, study_id)
        found = points.read_found(connection, study_id)
    name = f"{study.name} (study {study.id}, {len(found)} evaluations)"
    to_optuna(found, study.options.objectives, storage_url, name)
    return name
