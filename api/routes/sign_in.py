"""A browser cannot send a bearer token with a page request, so it trades one for a cookie."""

import re
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Header, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from queuetune.api.dependencies import Db, Server
from queuetune.api.tokens import (
    COOKIE,
    SESSION_SECONDS,
    identify_cookie,
    identify_token,
    make_cookie,
)
from queuetune.base.own_token import CHALLENGE_HEADER, PROOF_HEADER, proof
from queuetune.dashboards.rendering import render
from queuetune.storage.database import Database
from queuetune.storage.sessions import end_session

router = APIRouter(include_in_schema=False)

# Browsers read //name and /\name as other sites, and drop tabs and line ends before they do.
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def show_form(request: Request, db: Db, token: str | None = None) -> Response:
    """With a `token`, this is the address that `serve` prints. The redirect takes it off show."""
    if token is None:
        return HTMLResponse(render("sign_in.html", error=None))
    # Tokens that are handed out stay out of addresses, which proxies log.
    caller = request.app.state.own_token and identify_token(request.app.state.settings, token)
    if not caller or caller.holder:
        return RedirectResponse("/login", 303)
    return _start_session(request, db, make_cookie(token), "/")


@router.head("/login")
async def prove_ownership(
    request: Request, challenge: Annotated[str, Header(alias=CHALLENGE_HEADER)] = ""
) -> Response:
    """Any user can listen on a port, so the owner's commands ask this before they send a token."""
    token = request.app.state.own_token
    if not (token and challenge):
        return Response()
    return Response(headers={PROOF_HEADER: proof(token, challenge, *request.scope["server"])})


@router.post("/login")
def sign_in(
    request: Request,
    db: Db,
    settings: Server,
    token: Annotated[str, Form()] = "",
    destination: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    token = token.strip()
    if (caller := identify_token(settings, token)) is None:
        page = render("sign_in.html", error="This server does not know that token.")
        return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})
    return _start_session(request, db, make_cookie(token, caller.holder), destination)


@router.post("/logout")
def sign_out(request: Request, db: Db) -> Response:
    _end_session(request, db)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _start_session(request: Request, db: Database, cookie: str, destination: str) -> Response:
    # The browser forgets the cookie that this one replaces, and so could never sign it out.
    _end_session(request, db)
    response = RedirectResponse(destination if _OWN_ADDRESS.fullmatch(destination) else "/", 303)
    response.set_cookie(
        COOKIE,
        cookie,
        max_age=SESSION_SECONDS,
        httponly=True,
        # Lax lets a shared link open. Origin says https even when a proxy has taken TLS off.
        samesite="lax",
        secure=request.headers.get("origin", request.scope["scheme"]).startswith("https"),
    )
    return response


def _end_session(request: Request, db: Database) -> None:
    """That of the request's cookie, even if a bearer token came with it."""
    holder = identify_cookie(request.app.state.settings, request.cookies.get(COOKIE, ""))
    if holder and holder.session:
        end_session(db, holder.session, timedelta(seconds=SESSION_SECONDS))
