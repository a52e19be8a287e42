"""A study as one HTML file that needs neither a server nor a network."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import numpy as np

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.base.files import write_text
from queuetune.dashboards.front_view import DOMINATED_POINTS, front_view, point_view
from queuetune.dashboards.point_parts import breakdown_part
from queuetune.dashboards.rendering import render
from queuetune.exporters.guide import alternatives_table, figures_table
from queuetune.exporters.options import ExportOptions
from queuetune.optimizer.front import Point
from queuetune.simulator.model.names import ExportFormat
from queuetune.simulator.simulator import available_cores
from queuetune.storage.database import Database
from queuetune.usecases.explain import explain_point
from queuetune.usecases.export import export_point
from queuetune.usecases.results import dominated_metrics, get_front, get_point
from queuetune.usecases.searching.studies import get_study
from queuetune.usecases.workloads import get_workload

# Each needs a simulation, and adds about 100 kB to the file.
SPREAD_POINTS = 10


def write_report(db: Database, study_id: int, path: Path | str, points: Sequence[int] = ()) -> Path:
    """Write the report. `points` are ids to show in full, beside the three highlighted ones."""
    path = Path(path)
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    write_text(path, report_html(db, study_id, points))
    return path


def report_html(db: Database, study_id: int, points: Sequence[int] = ()) -> str:
    study, front = get_study(db, study_id), get_front(db, study_id)
    if not front.front:
        remedy = "Ask again in a moment" if study.active else "Resume it first"
        raise ConflictError(f"Study {study_id} has no front to report yet. {remedy}.")
    in_full = {id_: study_point(db, study_id, id_) for id_ in (*points, *front.highlights.values())}
    spread = np.linspace(0, len(front.front) - 1, SPREAD_POINTS).round().astype(int)
    explained = {front.front[at].id: front.front[at] for at in spread} | in_full

    def exports(point_id: int) -> dict[str, str]:
        return {to: _export_or_refusal(db, point_id, to) for to in get_args(ExportFormat)}

    with ThreadPoolExecutor(available_cores()) as pool:
        exported = pool.map(exports, in_full)
        breakdowns = [breakdown_part(explain_point(db, point)) for point in explained.values()]
    data = {
        "id": study_id,
        "front": front_view(front, dominated_metrics(db, study_id, DOMINATED_POINTS)),
        "first_point": points[0] if points else front.highlights["balanced"],
        "points": {point.id: point_view(point) for point in (*front.front, *in_full.values())},
        "breakdowns": dict(zip(explained, breakdowns, strict=True)),
        "exports": dict(zip(in_full, exported, strict=True)),
    }
    workload = get_workload(db, study.workload)
    return render("study.html", stand_alone=True, study=study, workload=workload, page_data=data)


def study_point(db: Database, study_id: int, point_id: int) -> Point:
    """A point, which must belong to this study."""
    point = get_point(db, point_id)
    if point.study != study_id:
        raise NotFoundError(
            f"Point {point_id} belongs to study {point.study}, not to study {study_id}."
        )
    return point


def export_html(
    db: Database, point_id: int, to: ExportFormat, options: ExportOptions | None = None
) -> str:
    """An export as a part of a page: its figures, warnings, files and steps."""
    export = export_point(db, point_id, to, options)
    tables = {"figures": figures_table(export), "alternatives": alternatives_table(export)}
    return render("parts/export.html", export=export, **tables)


def _export_or_refusal(db: Database, point_id: int, to: ExportFormat) -> str:
    try:
        return export_html(db, point_id, to)
    except InputError as error:
        return render("parts/refusal.html", reason=str(error))
