"""The admission webhook. Kubernetes calls it without a token, so it can do nothing else."""

import json
import logging
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from queuetune.api.problems import problem_response
from queuetune.base.errors import InputError, LimitError
from queuetune.exporters.router.router_file import ROUTER_FILE, RouterSettings
from queuetune.usecases.route import admit, read_router

# Kubernetes itself takes no request over 3 MiB.
MAX_REVIEW_BYTES = 4 * 2**20

log = logging.getLogger(__name__)


class _WatchedRouter:
    """Follows the file, so that a new export or an updated ConfigMap needs no restart."""

    def __init__(self, path: Path) -> None:
        self._path = path / ROUTER_FILE if path.is_dir() else path
        self._seen = self._stamp()
        self._settings = read_router(self._path)

    def current(self) -> RouterSettings:
        if (stamp := self._stamp()) != self._seen:
            self._seen = stamp
            try:
                self._settings = read_router(self._path)
            except InputError as error:
                log.error("Still routing as before: %s", error)
        return self._settings

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size


def create_webhook_app(router_file: Path) -> Starlette:
    """An app with the one route POST /route, for the router.json of an export."""
    router = _WatchedRouter(Path(router_file))

    async def route(request: Request) -> Response:
        try:
            answer = admit(json.loads(await _read_body(request)), router.current())
        except LimitError as error:
            return problem_response(request, 413, str(error))
        except InputError as error:
            return problem_response(request, 400, str(error))
        except (ValueError, RecursionError):
            return problem_response(request, 400, "The body is not JSON. Send an AdmissionReview.")
        return Response(json.dumps(answer), media_type="application/json")

    return Starlette(routes=[Route("/route", route, methods=["POST"])])


async def _read_body(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REVIEW_BYTES:
            raise LimitError(f"An AdmissionReview may have {MAX_REVIEW_BYTES:,} bytes.")
    return body
