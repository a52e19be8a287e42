"""A study as one HTML file that needs neither a server nor a network."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import product
from operator import call
from pathlib import Path
from typing import Any, get_args

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.base.files import write_text
from queuetune.base.stopping import Stop, StoppedError, current_stop, stopping
from queuetune.dashboards.front_view import (
    DOMINATED_POINTS,
    front_view,
    point_view,
)
from queuetune.dashboards.point_parts import breakdown_part
from queuetune.dashboards.prose import with_controls
from queuetune.dashboards.rendering import render
from queuetune.exporters.guide import alternatives_table, figures_table
from queuetune.exporters.options import ExportOptions
from queuetune.optimizer.front import Front, Point
from queuetune.optimizer.preferences.request import Query
from queuetune.simulator.model.fitting import fit
from queuetune.simulator.model.names import ExportFormat
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.site_wording import describe_site
from queuetune.storage.database import Database
from queuetune.storage.live.store import clusters_running
from queuetune.storage.records import Study
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.usecases.fronts.breakdown import baseline_results, point_breakdown
from queuetune.usecases.fronts.brief import advice_part
from queuetune.usecases.fronts.export import export_point
from queuetune.usecases.fronts.measuring import Inquiry, lacks_figures
from queuetune.usecases.fronts.results import dominated_metrics, get_front, study_point
from queuetune.usecases.fronts.sliders import slider_answers
from queuetune.usecases.fronts.view import Question, View, advice_in_view
from queuetune.usecases.searching.studies import get_study, study_split

# Each needs a simulation, and adds about 100 kB to the file.
SPREAD_POINTS = 10
# After this long, a report goes without the plots and exports that nobody asked for.
_SECONDS = 22.0


def write_report(db: Database, study_id: int, path: Path | str, points: Sequence[int] = ()) -> Path:
    """Write the report. `points` are ids to show in full, beside the highlighted and advised."""
    path = Path(path)
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    write_text(path, report_html(db, study_id, points))
    return path


@with_controls(False)
def report_html(db: Database, study_id: int, points: Sequence[int] = (), address: str = "") -> str:
    """`address` is the query string of a study's page. The report opens as that page stands."""
    study, front, view = get_study(db, study_id), get_front(db, study_id), View.of(address)
    if not front.front:
        remedy = "Ask again in a moment" if study.active else "Resume it first"
        raise ConflictError(f"Study {study_id} has no front to report yet. {remedy}.")
    chosen = [study_point(db, study_id, id_).id for id_ in filter(None, (view.point, *points))]
    first = chosen[0] if points else front.highlights.get("balanced", front.front[0].id)
    queries: list[tuple[Query, Sequence[str]]] = [(Query(), ())]
    answer, named = None, list(view.compare)
    if view.query:
        question = Question(db, study_id, view)
        answer = question.answer()
        if not question.by_advice:
            queries.insert(0, (question.request, answer["terms"]))
        usable = answer["schederr"] or answer
        chosen += [usable["best"]["id"]] if usable["best"] else []
        named += [
            *(x["id"] for x in usable["nearest"]),
            *(x["point"] for x in usable["relaxations"]),
        ]
    advice = _advice_or_refusal(db, study, view)
    if candidate := advice.get("candidate"):
        named.append(candidate)
    if answer and answer["by_advice"] and advice.get("point"):
        chosen.append(advice["point"])
    sheets, shown = slider_answers(Inquiry(db, study_id, view.current), queries)
    shown = {point.id: point for point in front.front} | shown
    asked = [study_point(db, study_id, id_) for id_ in dict.fromkeys(chosen or [first])]
    for id_ in (*named, *(point.id for point in asked)):
        # As on the page, a wrong id spoils only its own column.
        if id_ not in shown or lacks_figures(shown[id_]) or not shown[id_].holdout_verdict:
            with suppress(NotFoundError):
                shown[id_] = study_point(db, study_id, id_)
    advised = [shown[advice["point"]]] if advice.get("point") else []
    with _stop_after(_SECONDS) as time_up:
        breakdowns, exports = _parts(
            db, study, front, asked, advised, in_full=bool(chosen), time_up=time_up
        )
    data = {
        "id": study_id,
        "front": front_view(
            front, study.settings, dominated_metrics(db, study_id, DOMINATED_POINTS)
        ),
        "first_point": first,
        "address": address,
        "answer": answer,
        "advice": advice,
        "sheets": sheets,
        "points": {point.id: point_view(point, study.settings.site) for point in shown.values()},
        "breakdowns": breakdowns,
        "exports": exports,
    }
    return render("study.html", stand_alone=True, page_data=data, **heading_of(db, study))


def _advice_or_refusal(db: Database, study: Study, view: View) -> dict[str, Any]:
    """A study that cannot be advised on still has its report."""
    if study.active:
        return {"refusal": "The study was still running, so this report holds no advice."}
    try:
        return advice_part(db, *advice_in_view(db, study.id, view))
    except (ConflictError, InputError) as error:
        return {"refusal": str(error)}


def heading_of(db: Database, study: Study) -> dict[str, object]:
    """What the top of a study's page, and of its report, is filled with."""
    site, latest = study.settings.site, study.options.latest_jobs
    return {
        "study": study,
        "workload": get_workload(db, study.workload),
        "simulated_jobs": _simulated_jobs(db, study.workload, study.settings, latest),
        "site_rules": describe_site(site) if site else [],
        "live": clusters_running(db, study.id),
    }


# Workloads never change, and a running study's page asks every second.
@lru_cache(maxsize=64)
def _simulated_jobs(db: Database, workload_id: int, settings: Settings, latest: int | None) -> int:
    """How many of its latest jobs are left once those that the cluster cannot run are dropped."""
    jobs = load_workload(db, workload_id).foreground
    return len(fit(jobs.take(slice(-latest, None)) if latest else jobs, settings)[0])


def _parts(
    db: Database,
    study: Study,
    front: Front,
    asked: list[Point],
    advised: list[Point],
    *,
    in_full: bool,
    time_up: Stop,
) -> tuple[dict[int, str], dict[int, dict[str, str]]]:
    """Breakdowns and exports, the most wanted first. Those of asked points outlast `time_up`."""
    breakdowns: dict[int, str] = {}
    exports: dict[int, dict[str, str]] = defaultdict(dict)

    def break_down(point: Point) -> None:
        breakdowns[point.id] = breakdown_part(point_breakdown(db, point))

    def export(point: Point, to: ExportFormat) -> None:
        exports[point.id][to] = _export_or_refusal(db, point.id, to)

    def if_there_is_time(work: Callable[[], None]) -> None:
        with stopping(time_up), suppress(StoppedError):
            time_up.check()
            work()
        current_stop().check()

    by_id = {point.id: point for point in (*front.front, *advised, *asked)}
    ids = [*(p.id for p in (*asked, *advised)), *(front.highlights[x] for x in front.labels)]
    named = [by_id[id_] for id_ in dict.fromkeys(ids)]
    spread = np.linspace(0, len(front.front) - 1, SPREAD_POINTS).round().astype(int)
    others = {front.front[at].id: front.front[at] for at in spread if front.front[at] not in named}
    formats = sorted(get_args(ExportFormat), key=lambda to: to != study.scheduler)
    # The baselines are shared by every breakdown, so they come first and only once.
    baseline_results(study_split(db, study.id).search)
    needed: list[Callable[[], None]] = [partial(break_down, point) for point in asked]
    optional: list[Callable[[], None]] = [
        partial(break_down, point) for point in named[len(asked) :]
    ]
    for to, point in product(formats, named):
        (needed if in_full and point in asked else optional).append(partial(export, point, to))
    optional += [partial(break_down, point) for point in others.values()]
    needed += [partial(if_there_is_time, work) for work in optional]
    on_all_cores(call, needed)
    return dict(sorted(breakdowns.items())), dict(sorted(exports.items()))


@contextmanager
def _stop_after(seconds: float) -> Iterator[Stop]:
    stop = Stop(current_stop())
    timer = threading.Timer(seconds, stop.set)
    timer.start()
    try:
        yield stop
    finally:
        timer.cancel()
        stop.set()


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
