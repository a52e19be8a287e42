"""Errors as RFC 9457 problem documents, or as a page when a browser asked for one."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pydantic import BaseModel, ConfigDict
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from queuetune.base.errors import (
    ConflictError,
    InputError,
    LimitError,
    NotFoundError,
    UnavailableError,
)
from queuetune.base.stopping import StoppedError
from queuetune.base.words import capitalized
from queuetune.dashboards.prose import prose
from queuetune.dashboards.rendering import render

MEDIA_TYPE = "application/problem+json"
DATABASE_OUTAGES = (OperationalError, InterfaceError, PoolTimeoutError, UnavailableError)
CALLER_LEFT = 499  # The customary status in logs. Nobody receives it.
_STATUSES = ((NotFoundError, 404), (ConflictError, 409), (LimitError, 413), (InputError, 422))
_MOST_FIELD_ERRORS = 20
_WHOLE = "body"
"""The `field` of an error that is about no single one."""
_NO_BODY = "The request has no body. Send its fields as JSON."
_NOTHING_HERE = "There is nothing at this address."
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

logger = logging.getLogger(__name__)


class FieldError(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """An RFC 9457 problem document. `detail` names the cause and the remedy.

    A refused upload may add `header`, the table's columns; `choices`, the names that a filter
    takes; or `holds`, if the file is a site, a dump or curves.
    """

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] | None = None


def wants_page(request: Request) -> bool:
    accepts_page = "text/html" in request.headers.get("accept", "")
    return accepts_page and not request.scope["path"].startswith("/v1/")


def problem_response(
    request: Request,
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    extensions: Mapping[str, Any] | None = None,
) -> Response:
    detail = detail.encode(errors="replace").decode()
    if wants_page(request):
        page = render("error.html", status=status, detail=detail, path=request.scope["path"])
        return HTMLResponse(page, status, headers)
    members = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    if request.headers.get("x-requested-with") == "dashboard":
        members["html"] = _as_html(detail, (extensions or {}).get("errors", []))
    problem = Problem.model_validate({**(extensions or {}), **members})
    return Response(problem.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def _as_html(detail: str, errors: list[FieldError]) -> str:
    """For a page's script, which puts its own labels on the fields."""
    field = Markup('<span data-field="{0}">{0}</span>: {1}')
    each = (
        prose(_in_words(x)) if x.field == _WHOLE else field.format(x.field, prose(x.message))
        for x in errors
    )
    return str(Markup("; ").join(each) or prose(detail))


def _in_words(error: FieldError) -> str:
    if error.field != _WHOLE:
        return f"{error.field}: {error.message}"
    return _NO_BODY if error.message == "Field required" else capitalized(error.message)


async def _bad_input(request: Request, error: InputError) -> Response:
    status = next(status for kind, status in _STATUSES if isinstance(error, kind))
    extensions = {"header": getattr(error, "header", None) or None, **getattr(error, "details", {})}
    return problem_response(request, status, str(error), extensions=extensions)


async def _bad_fields(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        detail = "Send the body as JSON, with the header Content-Type: application/json."
        return problem_response(request, 415, detail)
    errors = [
        FieldError(
            field=".".join(map(str, found["loc"][1:] or found["loc"])),
            message=found["msg"].removeprefix("Value error, "),
        )
        for found in error.errors()[:_MOST_FIELD_ERRORS]
    ]
    detail = "; ".join(map(_in_words, errors))
    if wants_page(request):
        if any(found["loc"][0] == "path" for found in error.errors()):
            return problem_response(request, 404, _NOTHING_HERE)
        detail = f"A value in this address is wrong. {detail}."
    return problem_response(request, 422, detail, extensions={"errors": errors})


async def _refusal(request: Request, error: HTTPException) -> Response:
    detail, headers = error.detail, error.headers
    if error.status_code == 405:
        headers = {"Allow": ", ".join(_allowed_methods(request))}
        detail = f"This address does not take {request.method}. It takes {headers['Allow']}."
    elif detail == HTTPStatus.NOT_FOUND.phrase:
        detail = _NOTHING_HERE + " /docs lists the routes." * (not wants_page(request))
    return problem_response(request, error.status_code, detail, headers)


def _allowed_methods(request: Request) -> list[str]:
    """The router names only the methods of the first route with this path."""
    scope = {"type": "http", "path": request.scope["path"], "headers": []}
    return [
        method
        for method in _METHODS
        for route in request.app.routes
        if route.matches({**scope, "method": method})[0] is Match.FULL
    ]


async def _stopped(request: Request, error: StoppedError) -> Response:
    if getattr(request.state, "caller_left", False):
        return Response(status_code=CALLER_LEFT)
    detail = "The server is shutting down, so this was not finished. Try again shortly."
    return problem_response(request, 503, detail, {"Retry-After": "5"})


async def _database_outage(request: Request, error: Exception) -> Response:
    # The driver's message names hosts and users, so it goes to the log only.
    logger.error("The database did not answer: %s", getattr(error, "orig", error))
    detail = "The database did not answer. Try again shortly; the server's log has the cause."
    return problem_response(request, 503, detail, {"Retry-After": "5"})


HANDLERS: dict[Any, Any] = {
    InputError: _bad_input,
    RequestValidationError: _bad_fields,
    HTTPException: _refusal,
    StoppedError: _stopped,
    **dict.fromkeys(DATABASE_OUTAGES, _database_outage),
}
