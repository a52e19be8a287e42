"""What a platform polls: health and Prometheus metrics."""

from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from queuetune.api.dependencies import READ, Db
from queuetune.base.value import Value

router = APIRouter(tags=["operations"])

_VERSION = version("queuetune")


class Health(Value):
    status: Literal["ok"]
    version: str


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
def check_health(db: Db) -> Health:
    """200 while the database answers, else 503. It needs no token."""
    db.ping()
    return Health(status="ok", version=_VERSION)


@router.get(
    "/metrics", summary="Get server metrics", dependencies=[READ], response_class=PlainTextResponse
)
def get_metrics(request: Request) -> PlainTextResponse:
    """Requests, their durations and the number of studies in each state, for Prometheus."""
    text = generate_latest(request.app.state.metrics.registry)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
