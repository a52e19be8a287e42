"""The checks that a request passes before its body is read: Host, Origin and token.

They cover every path, so a new route is closed to strangers even if it forgets its guard.
"""

import ipaddress
from urllib.parse import quote, urlsplit

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from queuetune.api.problems import problem_response, wants_page
from queuetune.api.settings import ServerSettings
from queuetune.api.tokens import COOKIE, Identity, identify_cookie, identify_token
from queuetune.storage.sessions import has_ended

_OPEN_PATHS = ("/healthz", "/login", "/logout")
_OPEN_FOLDER = "/static/"


class AccessMiddleware:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not self._knows_host(host):
            raise HTTPException(
                421,
                f"This server does not answer to the name {host!r}. "
                "If the name is yours, add it to QUEUETUNE_ALLOWED_HOSTS.",
            )
        if _from_foreign_page(request):
            raise HTTPException(
                403,
                "A page of another site may not use this server. "
                "A proxy in front of it must pass the Host header on unchanged.",
            )
        path = request.scope["path"]
        if path.startswith(_OPEN_FOLDER):
            return None
        request.state.caller = await self._identify(request)
        if request.state.caller or path in _OPEN_PATHS:
            return None
        return _ask_for_token(request)

    def _knows_host(self, header: str) -> bool:
        """A foreign site can point its own name at our address, but cannot be an address."""
        if not (self.settings.on_loopback or self.settings.allowed_hosts):
            return True  # Tokens are compulsory here, and a foreign name gets none of our cookies.
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name not in ("localhost", *map(str.lower, self.settings.allowed_hosts)):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    async def _identify(self, request: Request) -> Identity | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return identify_token(self.settings, token.strip())
        caller = identify_cookie(self.settings, request.cookies.get(COOKIE, ""))
        if caller is None or caller.session is None:
            return None
        is_over = await run_in_threadpool(has_ended, request.app.state.database, caller.session)
        return None if is_over else caller


def _from_foreign_page(request: Request) -> bool:
    origin = request.headers.get("origin")
    if origin is not None:
        # The scheme is not compared, because a proxy may have taken TLS off.
        return origin.partition("://")[2].lower() != request.headers.get("host", "").lower()
    # Images, scripts and frames carry no Origin. Following a link to a page is welcome.
    follows_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link


def _ask_for_token(request: Request) -> Response:
    if request.method == "GET" and wants_page(request):
        query = request.scope["query_string"].decode("latin-1")
        address = quote(request.scope["path"]) + (f"?{query}" if query else "")
        return RedirectResponse(f"/login?next={quote(address, safe='')}", 303)
    if "authorization" in request.headers:
        detail = "This server does not know that token. Send: Authorization: Bearer TOKEN"
    else:
        detail = "This server needs a token. Sign in, or send: Authorization: Bearer TOKEN"
    return problem_response(request, 401, detail, {"WWW-Authenticate": "Bearer"})
