"""The whole job for a stored history: why jobs wait, advice, nodes and finish times."""

from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from fastapi.responses import HTMLResponse

from queuetune.api.dependencies import READ, SUBMIT, Caller, Db, Id, Server
from queuetune.api.downloads import download
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY, QUEUES_A_STUDY, check_budget
from queuetune.api.routes.studies import NewStudy, settings_asked
from queuetune.api.schemas import examples, part_of
from queuetune.dashboards.rendering import render
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.review.review import Review
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.usecases.reviews.concluding import review_of
from queuetune.usecases.reviews.page import review_html, review_part
from queuetune.usecases.reviews.starting import queue_review, review_options
from queuetune.usecases.searching.studies import Study, get_study

router = APIRouter(tags=["results"], route_class=JsonRoute)

_NEW_REVIEWS = examples({"The defaults": {"workload": 1, "gpus": 32}})


def _with_settings(
    db: Db, server: Server, new: Annotated[NewStudy, _NEW_REVIEWS]
) -> tuple[NewStudy, Settings]:
    check_budget(server, review_options(part_of(new, SearchOptions)))
    return new, settings_asked(db, new)


@router.post("/v1/reviews", status_code=202, dependencies=[SUBMIT, HEAVY])
def start_review(
    db: Db,
    asked: Annotated[tuple[NewStudy, Settings], Depends(_with_settings)],
    _: Annotated[None, QUEUES_A_STUDY],
    response: Response,
) -> Study:
    """Queue a review's study, from the last review's front. When it is done, ask for its review."""
    new, settings = asked
    options = part_of(new, SearchOptions)
    study = queue_review(
        db, new.workload, settings, options, name=new.name, warm_start=new.warm_start
    )
    response.headers["Location"] = f"/v1/studies/{study.id}"
    return study


@router.post("/v1/studies/{study}/review", dependencies=[READ, HEAVY])
def get_review(db: Db, study: Id) -> Review:
    """Why jobs wait, the advice, what nodes would buy and finish times. Allow two minutes."""
    stored = get_study(db, study)
    return _review(db, study, stored.state, stored.progress and stored.progress.seconds)


@router.get("/studies/{study}/review", dependencies=[READ], include_in_schema=False)
def show_review(db: Db, caller: Caller, study: Id) -> HTMLResponse:
    values = {"visitor": caller, "study": get_study(db, study), "page_data": {"id": study}}
    return HTMLResponse(render("review.html", **values))


@router.post("/pages/studies/{study}/review", dependencies=[READ, HEAVY], include_in_schema=False)
def show_review_part(db: Db, study: Id) -> HTMLResponse:
    return HTMLResponse(review_part(db, get_review(db, study)))


@router.get("/studies/{study}/review.html", dependencies=[READ, HEAVY], include_in_schema=False)
def download_review(db: Db, study: Id) -> Response:
    return download(review_html(db, get_review(db, study)), f"review-{study}.html", "text/html")


@lru_cache(maxsize=8)
def _review(db: Database, study: int, _state: str, _searched_seconds: float | None) -> Review:
    return review_of(db, study)
