"""Puts the service together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware

from queuetune.api import reference
from queuetune.api.limits import Turns
from queuetune.api.middleware.access import AccessMiddleware
from queuetune.api.middleware.bodies import ScreeningMiddleware
from queuetune.api.middleware.metrics import Metrics
from queuetune.api.middleware.responses import ResponseMiddleware
from queuetune.api.problems import handle_errors
from queuetune.api.routes import (
    cluster_pages,
    clusters,
    events,
    exports,
    health,
    pages,
    results,
    sign_in,
    simulations,
    studies,
    workloads,
)
from queuetune.api.server.worker_process import worker_process
from queuetune.api.settings import ServerSettings
from queuetune.storage.database import Database

ROUTERS = (
    workloads.router,
    studies.router,
    events.router,
    results.router,
    simulations.router,
    exports.router,
    clusters.router,
    health.router,
    sign_in.router,
    reference.router,
    pages.router,
    cluster_pages.router,
    pages.assets,
)


def create_app(database: Database, settings: ServerSettings | None = None) -> FastAPI:
    """The API and the dashboard over a database, which stays the caller's to close."""
    settings = settings or ServerSettings()
    app = reference.DocumentedApp(
        title="queuetune",
        version=version("queuetune"),
        description=reference.INTRODUCTION,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        # A script would take the redirect's empty body for an answer.
        redirect_slashes=False,
        # api/reference.py serves these with nothing from another site.
        openapi_url=None,
    )
    app.state.database = database
    app.state.settings = settings
    app.state.metrics = Metrics(database)
    app.state.turns = Turns()
    app.state.stopping = asyncio.Event()
    for router in ROUTERS:
        app.include_router(router)
    handle_errors(app)
    # The last one added sees a request first.
    app.add_middleware(GZipMiddleware, minimum_size=100_000, compresslevel=1)
    app.add_middleware(ScreeningMiddleware, settings)
    app.add_middleware(AccessMiddleware, settings)
    app.add_middleware(ResponseMiddleware, app.state.metrics)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    if app.state.settings.run_studies:
        with worker_process(app.state.database, app.state.settings.workers):
            yield
    else:
        yield
