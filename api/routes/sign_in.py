"""A browser cannot send a bearer token with a page request, so it trades one for a cookie."""

import re
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from queuetune.api.dependencies import Db, Server
from queuetune.api.tokens import COOKIE, SESSION_SECONDS, identify_token, make_cookie
from queuetune.dashboards.pages import sign_in_page
from queuetune.storage.sessions import end_session

router = APIRouter(include_in_schema=False)

# Browsers read //name and /\name as other sites, and drop tabs and line ends before they do.
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
async def show_form(settings: Server) -> Response:
    return HTMLResponse(sign_in_page()) if settings.has_tokens else RedirectResponse("/", 303)


@router.post("/login")
async def sign_in(
    request: Request,
    settings: Server,
    token: Annotated[str, Form()] = "",
    destination: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    token = token.strip()
    if identify_token(settings, token) is None:
        page = sign_in_page("This server does not know that token.")
        return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})
    response = RedirectResponse(destination if _OWN_ADDRESS.fullmatch(destination) else "/", 303)
    response.set_cookie(
        COOKIE,
        make_cookie(token),
        max_age=SESSION_SECONDS,
        httponly=True,
        # Lax lets a shared link open. Origin says https even when a proxy has taken TLS off.
        samesite="lax",
        secure=request.headers.get("origin", request.scope["scheme"]).startswith("https"),
    )
    return response


@router.post("/logout")
def sign_out(request: Request, db: Db) -> Response:
    if (caller := request.state.caller) and caller.session:
        end_session(db, caller.session, timedelta(seconds=SESSION_SECONDS))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response
