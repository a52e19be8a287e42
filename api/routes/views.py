"""What is made from the view of a study. Each route takes the address of the study's page."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from queuetune.api.dependencies import READ, Db, Id
from queuetune.api.downloads import download
from queuetune.api.limits import HEAVY
from queuetune.usecases.fronts.brief import advice_part, brief_html
from queuetune.usecases.fronts.report import report_html
from queuetune.usecases.fronts.view import Question, View, advice_in_view

router = APIRouter(include_in_schema=False, dependencies=[READ])


def _address(request: Request) -> str:
    return str(request.query_params)


Address = Annotated[str, Depends(_address)]


@router.get("/pages/studies/{study}/answer")
def get_answer(db: Db, study: Id, address: Address) -> JSONResponse:
    return JSONResponse(Question(db, study, View.of(address)).answer())


@router.get("/pages/studies/{study}/advice", dependencies=[HEAVY])
def get_advice(db: Db, study: Id, address: Address) -> JSONResponse:
    return JSONResponse(advice_part(db, *advice_in_view(db, study, View.of(address))))


@router.get("/studies/{study}/brief", dependencies=[HEAVY])
def download_brief(db: Db, study: Id, address: Address) -> Response:
    advice, _ = advice_in_view(db, study, View.of(address))
    return download(brief_html(db, advice), f"brief-{study}.html", "text/html")


@router.get("/studies/{study}/report", dependencies=[HEAVY])
def download_report(db: Db, study: Id, address: Address) -> Response:
    return download(report_html(db, study, address=address), f"study-{study}.html", "text/html")
