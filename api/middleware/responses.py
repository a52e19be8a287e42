"""What every response gets: security headers, a request id, a line in the log and a count."""

import logging
import re
import secrets
import time
from urllib.parse import quote

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuetune.api.middleware.metrics import Metrics
from queuetune.api.problems import CALLER_LEFT, problem_response
from queuetune.dashboards.prose import with_controls

# Plotly sets inline styles, and draws its PNG downloads from data: and blob: images.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer a browser would post our own forms with Origin: null.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_POLLED_ROUTES = ("/healthz", "/metrics")

logger = logging.getLogger("queuetune.requests")


class ResponseMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        offered = request.headers.get("x-request-id", "")
        request_id = offered if _REQUEST_ID.fullmatch(offered) else secrets.token_hex(8)
        began, status, seconds = time.perf_counter(), CALLER_LEFT, 0.0

        async def send_with_headers(message: Message) -> None:
            nonlocal status, seconds
            if message["type"] == "http.response.start":
                status, seconds = message["status"], time.perf_counter() - began
                headers = MutableHeaders(scope=message)
                for name, value in {**_HEADERS, "X-Request-Id": request_id}.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            with with_controls(True):
                await self.app(scope, receive, send_with_headers)
        except Exception:
            logger.exception("A request failed", extra={"fields": {"request_id": request_id}})
            if status == CALLER_LEFT:
                detail = f"This is a bug in queuetune. The log has more under {request_id}."
                await problem_response(request, 500, detail)(scope, receive, send_with_headers)
        finally:
            self._record(request, request_id, status, seconds)

    def _record(self, request: Request, request_id: str, status: int, seconds: float) -> None:
        route = getattr(request.scope.get("route"), "path", None)
        self.metrics.count_request(request.method, route, status, seconds)
        if route in _POLLED_ROUTES and status == 200:
            return
        caller = getattr(request.state, "caller", None)
        path = quote(request.scope["path"])
        fields = {
            "request_id": request_id,
            "method": request.method,
            "path": path,
            "status": status,
            "seconds": round(seconds, 4),
            "client": request.client.host if request.client else None,
            "scope": caller.scope if caller else None,
        }
        logger.info("%s %s %d", request.method, path, status, extra={"fields": fields})
