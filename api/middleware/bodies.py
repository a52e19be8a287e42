"""Refuses what no route could use: bodies past their limit, and text that no database stores."""

import asyncio
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuetune.api.settings import ServerSettings
from queuetune.base.yaml_limits import MAX_VALUES

MAX_BODY_MB = 8
MAX_SITE_MB = 40
"""For a body that holds a site or its dumps, from a caller who may submit."""
MAX_QUEUE_MB = 48
MAX_JSON_DEPTH = 64
JSON_BODY = "queuetune.json_body"
"""Where a request's scope holds its JsonBody."""
_LARGE_BYTES = 100_000
_SEND_LESS = "Send less at a time."
_NO_NUL = "Text may not hold the NUL character. Remove it."
_QUEUE_PATH = re.compile("/v1/clusters/[^/]+/queue")
_UPLOAD_PATH = "/v1/workloads"
_SITE_UPLOAD_PATHS = ("/v1/sites/read", "/v1/sites/check", "/pages/sites/kind")
T = TypeVar("T")


class JsonBody:
    """A body that has been read, and the way to work on it without holding up the event loop."""

    def __init__(self, request: Request, turn: asyncio.Lock | None) -> None:
        self.data: Any = None
        self._request, self._turn = request, turn

    async def off_loop(self, work: Callable[[], T]) -> T:
        if self._turn is None:
            return await run_in_threadpool(work)
        async with self._turn:
            if await self._request.is_disconnected():
                raise ClientDisconnect
            if self._request.app.state.simulations.is_set():
                detail = "The server is shutting down. Try again shortly."
                raise HTTPException(503, detail, {"Retry-After": "5"})
            return await run_in_threadpool(work)


class ScreeningMiddleware:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app = app
        self.settings = settings
        # They take turns, since each one's thread competes with the event loop for the GIL.
        self.large_bodies = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            if scope["type"] == "http":
                receive = await self._screen(Request(scope, receive))
            await self.app(scope, receive, send)

    async def _screen(self, request: Request) -> Receive:
        """The channel that the route should read its body from."""
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise HTTPException(422, _NO_NUL)
        is_json = "json" in request.headers.get("content-type", "").partition(";")[0].lower()
        if (request.method, request.scope["path"]) == ("POST", _UPLOAD_PATH) and not is_json:
            # A route's own guard runs only after the whole file has been spooled to disk.
            request.state.caller.require("submit")
            remedy = "Compress it with gzip, or raise QUEUETUNE_MAX_UPLOAD_MB."
            return _limit(request, self.settings.max_upload_mb, remedy)
        if request.method == "POST" and request.scope["path"] in _SITE_UPLOAD_PATHS and not is_json:
            request.state.caller.require("submit")
            return _limit(request, MAX_SITE_MB, "Compress it with gzip.")
        is_queue = request.method == "PUT" and bool(_QUEUE_PATH.fullmatch(request.scope["path"]))
        if is_queue:
            request.state.caller.require("submit")
        caller = getattr(request.state, "caller", None)
        may_hold_site = is_json and caller is not None and caller.may("submit")
        megabytes = MAX_QUEUE_MB if is_queue else MAX_SITE_MB if may_hold_site else MAX_BODY_MB
        receive = _limit(request, megabytes, _SEND_LESS)
        if not is_json:
            return receive
        body = await Request(request.scope, receive).body()
        if not is_queue and len(body) > MAX_BODY_MB * 1_000_000 and b'"site"' not in body:
            raise _too_large(MAX_BODY_MB, _SEND_LESS)
        if body:
            parsed = JsonBody(request, self.large_bodies if len(body) > _LARGE_BYTES else None)
            parsed.data = await parsed.off_loop(lambda: _parse(body, is_queue))
            request.scope[JSON_BODY] = parsed
        return _replay(body, receive)


def _too_large(megabytes: int, remedy: str) -> HTTPException:
    return HTTPException(413, f"The body is larger than the limit of {megabytes} MB. {remedy}")


def _limit(request: Request, megabytes: int, remedy: str) -> Receive:
    refusal = _too_large(megabytes, remedy)
    room = megabytes * 1_000_000
    if int(request.headers.get("content-length", 0)) > room:
        raise refusal

    async def receive() -> Message:
        nonlocal room
        message = await request.receive()
        room -= len(message.get("body", b""))
        if room < 0:
            raise refusal
        return message

    return receive


def _replay(body: bytes, rest: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await rest()

    return receive


def _parse(body: bytes, is_queue: bool) -> Any:
    # The parser lets no other thread run, so what it has to build is bounded first.
    if not is_queue and sum(map(body.count, b",[{")) > MAX_VALUES:
        raise HTTPException(413, f"The body has more than {MAX_VALUES:,} values. {_SEND_LESS}")
    try:
        # Unlike the standard library, this parser refuses NaN and lone surrogates.
        data = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON in UTF-8: {error}.") from None
    level: list[Any] = [data]
    for _ in range(MAX_JSON_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str) and "\0" in value:
                raise HTTPException(422, _NO_NUL)
            if isinstance(value, float) and not math.isfinite(value):
                raise HTTPException(422, "A number is too large. Keep it under 1e308.")
            if isinstance(value, dict):
                below += (*value, *value.values())
            elif isinstance(value, list):
                below += value
        if not below:
            return data
        level = below
    raise HTTPException(413, f"The body nests deeper than {MAX_JSON_DEPTH} levels. Flatten it.")
