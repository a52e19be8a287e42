"""Stores every configuration that a study evaluated, and its baselines."""

from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Row, Table, bindparam, func, select, update

from queuetune.base.errors import NotFoundError
from queuetune.optimizer.findings import Baseline, FoundPoint
from queuetune.optimizer.front import BaselinePoint, Figures, Point, figures_of
from queuetune.optimizer.preferences.evidence import StoredFigures
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import BASELINES
from queuetune.storage.database import Database
from queuetune.storage.records import Study
from queuetune.storage.schema import storable
from queuetune.storage.studies import read_study
from queuetune.storage.tables import baselines, points, studies

_BASELINE_ORDER = {name: rank for names in BASELINES.values() for rank, name in enumerate(names)}
_BEST_EVALUATION = func.coalesce(points.c.queried_evaluation, points.c.evaluation)
_FIGURES = select(
    points.c.id,
    _BEST_EVALUATION.label("evaluation"),
    func.coalesce(points.c.queried_holdout, points.c.holdout).label("holdout"),
)
_SEARCHS_OWN = select(points.c.id, points.c.evaluation, points.c.holdout)
_SEARCHED = points.c.number >= 0
_DESCRIPTION = (points.c.study_id, points.c.config, points.c.on_front)
_POINTS = _FIGURES.add_columns(*_DESCRIPTION)


def write_found(
    connection: Connection, study_id: int, found: Sequence[FoundPoint], revision: int
) -> None:
    """A point whose number is stored already replaces the earlier one, and keeps its id."""
    shared = {"study_id": study_id, "revision": revision, "on_front": False}
    rows = [shared | _measured(x, number=x.number, config=x.config.to_dict()) for x in found]
    _upsert(connection, points, "number", rows)


def mark_front(connection: Connection, study_id: int, numbers: Collection[int]) -> None:
    ours = points.c.study_id == study_id
    before = set(connection.scalars(select(points.c.number).where(ours, points.c.on_front)))
    changes = [{"point": each, "on_front": each not in before} for each in before ^ set(numbers)]
    if changes:
        connection.execute(
            update(points).where(ours, points.c.number == bindparam("point")), changes
        )


def write_baselines(connection: Connection, study_id: int, measured: Sequence[Baseline]) -> None:
    rows = [_measured(each, study_id=study_id, name=each.name) for each in measured]
    _upsert(connection, baselines, "name", rows)


def write_queried(
    db: Database, point: Point, evaluation: Evaluation, holdout: Evaluation | None
) -> None:
    """Keep the figures that a query needed. Anyone may: they are the same for everyone."""
    with db.write() as connection:
        revision = read_study(connection, point.study, lock=True).revision + 1
        connection.execute(
            update(studies).where(studies.c.id == point.study).values(revision=revision)
        )
        connection.execute(
            update(points)
            .where(points.c.id == point.id)
            .values(
                revision=revision,
                queried_evaluation=_plain(evaluation),
                queried_holdout=_plain(holdout),
            )
        )


def add_advised(
    db: Database, study_id: int, config: Config, evaluation: Evaluation, holdout: Evaluation | None
) -> int:
    """The id of a change that advice made. Searches and queries pass it over, so that asking
    never changes what they give.
    """
    with db.write() as connection:
        revision = read_study(connection, study_id, lock=True).revision
        if (known := find_point(connection, study_id, config)) is None:
            lowest = select(func.min(points.c.number)).where(points.c.study_id == study_id)
            number = min(connection.scalar(lowest) or 0, 0) - 1
            found = FoundPoint(number=number, config=config, evaluation=evaluation, holdout=holdout)
            write_found(connection, study_id, [found], revision)
            known = find_point(connection, study_id, config)
    assert known is not None
    return known


def find_point(connection: Connection, study_id: int, config: Config) -> int | None:
    """The search's own, if it has found what advice added earlier."""
    wanted = config.to_dict()
    stored = select(points.c.id, points.c.config).where(points.c.study_id == study_id)
    rows = connection.execute(stored.order_by(points.c.number.desc())).all()
    return next((id_ for id_, each in rows if each == wanted), None)


def read_found(connection: Connection, study_id: int) -> list[FoundPoint]:
    """As the search wrote them, in order."""
    stored = select(*(points.c[name] for name in FoundPoint.model_fields))
    stored = stored.where(points.c.study_id == study_id, _SEARCHED).order_by(points.c.number)
    rows = connection.execute(stored)
    return [FoundPoint(**row._asdict()) for row in rows]


def read_front(connection: Connection, study: Study) -> list[Point]:
    rows = connection.execute(_POINTS.where(points.c.study_id == study.id, points.c.on_front))
    return [_point(row, study) for row in rows]


def read_front_ids(connection: Connection, study_id: int) -> list[int]:
    on_front = select(points.c.id).where(points.c.study_id == study_id, points.c.on_front)
    return list(connection.scalars(on_front))


def read_points(connection: Connection, study: Study, ids: Sequence[int]) -> list[Point]:
    """In the order of `ids`, with the figures that the search gave them."""
    chosen = _SEARCHS_OWN.add_columns(*_DESCRIPTION).where(points.c.id.in_(ids))
    found = {row.id: row for row in connection.execute(chosen)}
    return [_point(found[id_], study) for id_ in ids]


def read_figures(
    connection: Connection, study_id: int, after_revision: int
) -> Iterator[StoredFigures]:
    """The search's own, of each point that has changed."""
    changed = _SEARCHS_OWN.where(points.c.study_id == study_id, points.c.revision > after_revision)
    return (StoredFigures(*row) for row in connection.execute(changed.where(_SEARCHED)))


def read_queried(
    connection: Connection, study_id: int, point_id: int
) -> dict[int, tuple[Evaluation, Evaluation | None]]:
    """What `write_queried` has kept of the point, if anything."""
    chosen = select(points.c.id, points.c.queried_evaluation, points.c.queried_holdout)
    rows = connection.execute(chosen.where(points.c.study_id == study_id, points.c.id == point_id))
    return {id_: (Evaluation(**x), later and Evaluation(**later)) for id_, x, later in rows if x}


def read_spread(connection: Connection, study: Study, count: int) -> list[dict[str, float]]:
    """The metrics of up to `count` stable points off the front, from all through the search."""
    stride = max(1, -(-study.evaluations // count))
    chosen = _FIGURES.where(
        points.c.study_id == study.id,
        points.c.number.in_(range(0, study.evaluations, stride)),
        ~points.c.on_front,
    )
    spread = (
        Figures(**_figures(row)) for row in connection.execute(chosen.order_by(points.c.number))
    )
    return [each.metrics for each in spread if not each.ruled_out]


def read_baselines(connection: Connection, study_id: int) -> list[BaselinePoint]:
    rows = connection.execute(select(baselines).where(baselines.c.study_id == study_id))
    found = [BaselinePoint(name=row.name, **_figures(row)) for row in rows]
    return sorted(found, key=lambda baseline: _BASELINE_ORDER.get(baseline.name, len(found)))


def get_point(db: Database, point_id: int) -> Point:
    with db.read() as connection:
        row = connection.execute(_POINTS.where(points.c.id == storable(point_id))).first()
        if row is None:
            raise NotFoundError(
                f"There is no stored configuration {point_id}. `queuetune show STUDY` lists "
                "a study's."
            )
        return _point(row, read_study(connection, row.study_id))


def _upsert(connection: Connection, table: Table, column: str, rows: list[dict[str, Any]]) -> None:
    """`column` tells one study's rows apart. Of rows that share it, the last one counts."""
    if not rows:
        return
    key, latest = ("study_id", column), list({row[column]: row for row in rows}.values())
    added = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
    changes = {name: added.excluded[name] for name in rows[0] if name not in key}
    connection.execute(added.on_conflict_do_update(index_elements=key, set_=changes), latest)


def _measured(found: FoundPoint | Baseline, **columns: Any) -> dict[str, Any]:
    return {"evaluation": _plain(found.evaluation), "holdout": _plain(found.holdout), **columns}


def _plain(evaluation: Evaluation | None) -> dict[str, Any] | None:
    return evaluation.model_dump(mode="json") if evaluation else None


def _figures(row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    holdout = None if row.holdout is None else Evaluation(**row.holdout)
    return figures_of(Evaluation(**row.evaluation), holdout)


def _point(row: Row[Any], study: Study) -> Point:
    return Point(
        id=row.id,
        study=study.id,
        config=row.config,
        target=study.settings.target,
        on_front=row.on_front,
        **_figures(row),
    )
