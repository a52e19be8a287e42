"""Refuses what no route could use: bodies past their limit, and text that no database stores."""

import math
import re
from typing import Any

from fastapi import Request
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuetune.api.problems import problem_response
from queuetune.api.settings import ServerSettings

MAX_BODY_MB = 8
MAX_QUEUE_MB = 48
MAX_JSON_DEPTH = 64
_NO_NUL = "Text may not hold the NUL character. Remove it."
_QUEUE_PATH = re.compile("/v1/clusters/[^/]+/queue")
_UPLOAD_PATH = "/v1/workloads"


class ScreeningMiddleware:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope, receive)
            try:
                receive = await self._screen(request)
            except HTTPException as refusal:
                response = problem_response(
                    request, refusal.status_code, refusal.detail, refusal.headers
                )
                return await response(scope, receive, send)
            except ClientDisconnect:
                return None
        return await self.app(scope, receive, send)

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
        megabytes = MAX_BODY_MB
        if request.method == "PUT" and _QUEUE_PATH.fullmatch(request.scope["path"]):
            request.state.caller.require("submit")
            megabytes = MAX_QUEUE_MB
        receive = _limit(request, megabytes, "Send less at a time.")
        if not is_json:
            return receive
        body = await Request(request.scope, receive).body()
        if body:
            _check_json(body)
        return _replay(body, receive)


def _limit(request: Request, megabytes: int, remedy: str) -> Receive:
    refusal = HTTPException(413, f"The body is larger than the limit of {megabytes} MB. {remedy}")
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


def _check_json(body: bytes) -> None:
    try:
        # Unlike the standard library, this parser refuses NaN and lone surrogates.
        level: list[Any] = [from_json(body, allow_inf_nan=False)]
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON in UTF-8: {error}.") from None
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
            return
        level = below
    raise HTTPException(413, f"The body nests deeper than {MAX_JSON_DEPTH} levels. Flatten it.")
