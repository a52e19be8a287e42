"""The dashboard: its pages, the parts of them that are fetched later, and its static files."""

import io
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from queuetune.api.dependencies import READ, Caller, Db, Id, Offset
from queuetune.api.downloads import download
from queuetune.api.limits import HEAVY
from queuetune.dashboards.assets import fingerprint, get_asset
from queuetune.dashboards.front_view import DOMINATED_POINTS, front_view, point_view
from queuetune.dashboards.pages import home_page, study_form
from queuetune.dashboards.point_parts import breakdown_part
from queuetune.dashboards.rendering import render
from queuetune.exporters.options import ExportOptions
from queuetune.simulator.model.names import ExportFormat
from queuetune.storage.database import Database
from queuetune.storage.paging import nearest_page
from queuetune.storage.workloads import find_workloads, get_workload, list_workloads, load_workload
from queuetune.traces import generate, write_trace
from queuetune.usecases.fronts.breakdown import point_breakdown
from queuetune.usecases.fronts.report import export_html, heading_of
from queuetune.usecases.fronts.results import dominated_metrics, get_front, study_point
from queuetune.usecases.reviews.starting import SEARCH_SECONDS
from queuetune.usecases.searching.studies import Study, get_study, list_studies
from queuetune.usecases.sites import DUMP_COMMANDS

router = APIRouter(
    include_in_schema=False, dependencies=[READ], default_response_class=HTMLResponse
)
assets = APIRouter(include_in_schema=False)

_ROWS = 20


@assets.get("/static/{version}/{name:path}")
def get_static_file(request: Request, version: str, name: str) -> Response:
    asset = get_asset(name)
    headers = {"Vary": "Accept-Encoding"}
    if version == fingerprint():
        headers["Cache-Control"] = "max-age=31536000, immutable"
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(asset.text, headers=headers, media_type=asset.media_type)
    headers["Content-Encoding"] = "gzip"
    return Response(asset.gzipped, headers=headers, media_type=asset.media_type)


def _lists(db: Db, caller: Caller, studies: Offset = 0, workloads: Offset = 0) -> dict[str, Any]:
    listed = nearest_page(partial(list_studies, db), _ROWS, studies)
    return {
        "visitor": caller,
        "studies": listed,
        "studied": find_workloads(db, {study.workload for study in listed.items}),
        "workloads": nearest_page(partial(list_workloads, db), _ROWS, workloads),
    }


@router.get("/")
def show_home(lists: Annotated[dict[str, Any], Depends(_lists)]) -> str:
    return home_page(**lists)


@router.get("/pages/lists")
def show_lists(lists: Annotated[dict[str, Any], Depends(_lists)]) -> str:
    return render("parts/lists.html", **lists)


@router.get("/pages/sample.csv")
def get_sample_trace() -> Response:
    text = io.StringIO()
    write_trace(generate("training", jobs=1500, gpus=64), text)
    return download(text.getvalue(), "sample.csv", "text/csv")


@router.get("/pages/workloads/{workload}")
def show_study_form(db: Db, workload: Id) -> str:
    stored, jobs = get_workload(db, workload), load_workload(db, workload)
    return study_form(stored, jobs, dumps=DUMP_COMMANDS, review_time_limit=SEARCH_SECONDS)


@router.get("/pages/workloads/{workload}/is-stored", response_class=JSONResponse)
def is_workload_stored(db: Db, workload: Id) -> bool:
    return bool(find_workloads(db, [workload]))


@router.get("/studies/{study_id}")
def show_study(db: Db, caller: Caller, study_id: Id) -> str:
    study = get_study(db, study_id)
    data = {"id": study.id, "status": _status(study), "front": _front(db, study_id)}
    others = [one for one in list_workloads(db, _ROWS).items if one.id != study.workload]
    return render(
        "study.html",
        visitor=caller,
        page_data=data,
        later_workloads=others,
        **heading_of(db, study),
    )


@router.get("/pages/studies/{study_id}/status")
def get_status(db: Db, caller: Caller, study_id: Id) -> JSONResponse:
    study = get_study(db, study_id)
    values = {"visitor": caller, **heading_of(db, study)}
    return JSONResponse(
        {
            **_status(study),
            "html": render("parts/status.html", **values),
            "empty_html": render("parts/no_results.html", **values),
        }
    )


@router.get("/pages/studies/{study}/front")
def get_front_view(db: Db, study: Id) -> JSONResponse:
    return JSONResponse(_front(db, study))


@router.get("/pages/studies/{study}/points/{point}")
def get_point_view(db: Db, study: Id, point: Id) -> JSONResponse:
    site = get_study(db, study).settings.site
    return JSONResponse(point_view(study_point(db, study, point), site))


@router.get("/pages/studies/{study}/points/{point}/breakdown", dependencies=[HEAVY])
def show_breakdown(db: Db, study: Id, point: Id) -> str:
    return breakdown_part(point_breakdown(db, study_point(db, study, point)))


@router.post("/pages/configs/{point}/exports/{to}", dependencies=[HEAVY])
def show_export(db: Db, point: Id, to: ExportFormat, options: ExportOptions) -> str:
    return export_html(db, point, to, options)


def _status(study: Study) -> dict[str, Any]:
    """Queries change a stopped study's revision too, and the page must not chase its own."""
    step = study.revision if study.active else study.evaluations
    return {"active": study.active, "stamp": f"{study.state} {step}"}


def _front(db: Database, study: int) -> dict[str, Any]:
    settings, front = get_study(db, study).settings, get_front(db, study)
    return front_view(front, settings, dominated_metrics(db, study, DOMINATED_POINTS))
