"""Puts the service together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version
from weakref import WeakValueDictionary

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from pydantic import SecretStr
from starlette.middleware.exceptions import ExceptionMiddleware

from queuetune.api.limits import STOPS_WITH_CALLER
from queuetune.api.middleware.access import AccessMiddleware
from queuetune.api.middleware.bodies import ScreeningMiddleware
from queuetune.api.middleware.metrics import Metrics
from queuetune.api.middleware.responses import ResponseMiddleware
from queuetune.api.privacy import CLOSED_WHILE_PRIVATE
from queuetune.api.problems import HANDLERS
from queuetune.api.routes import (
    advice,
    backtests,
    cluster_pages,
    clusters,
    explanations,
    exports,
    health,
    pages,
    reference,
    results,
    reviews,
    sign_in,
    simulations,
    sites,
    studies,
    views,
    workloads,
)
from queuetune.api.settings import ServerSettings
from queuetune.base.stopping import Stop
from queuetune.storage.database import Database
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.dispatching import dispatcher_process
from queuetune.usecases.searching.running import Resources
from queuetune.usecases.searching.worker_process import WorkerProcess

# At shutdown, quick work such as a quote may still finish.
_GRACE_SECONDS = 0.5
_WORKER_NICENESS = 3  # Requests come first, yet a busy machine must not starve the study.

ROUTERS = (
    workloads.router,
    studies.router,
    results.router,
    advice.router,
    reviews.router,
    simulations.router,
    backtests.router,
    explanations.router,
    sites.router,
    exports.router,
    pages.router,
    views.router,
)
# These hold no workload or study, and give only what the caller may see of a private cluster.
_USERS_ROUTERS = (
    clusters.router,
    health.router,
    sign_in.router,
    reference.router,
    cluster_pages.router,
    pages.assets,
)


def create_app(
    database: Database, settings: ServerSettings, own_token: str | None = None
) -> FastAPI:
    """The API and the dashboard over a database, which stays the caller's to close.

    `own_token` is the admin token of a server whose settings give none.
    """
    if own_token:
        settings = settings.model_copy(update={"admin_tokens": (SecretStr(own_token),)})
    app = reference.DocumentedApp(
        title="queuetune",
        version=version("queuetune"),
        description=reference.INTRODUCTION,
        lifespan=_lifespan,
        exception_handlers=HANDLERS,
        dependencies=[STOPS_WITH_CALLER],
        generate_unique_id_function=lambda route: route.name,
        # A script would take the redirect's empty body for an answer.
        redirect_slashes=False,
        # routes/reference.py serves these with nothing from another site.
        openapi_url=None,
    )
    app.state.database = database
    app.state.settings = settings
    app.state.own_token = own_token
    app.state.clusters = Clusters(database)
    app.state.metrics = Metrics(database, app.state.clusters)
    app.state.turns = WeakValueDictionary()
    app.state.queueing = asyncio.Lock()
    app.state.stopping = asyncio.Event()
    app.state.simulations = Stop()
    for router in ROUTERS:
        app.include_router(router, dependencies=[CLOSED_WHILE_PRIVATE])
    for router in _USERS_ROUTERS:
        app.include_router(router)
    # The last one added sees a request first.
    app.add_middleware(GZipMiddleware, minimum_size=100_000, compresslevel=1)
    app.add_middleware(ScreeningMiddleware, settings)
    app.add_middleware(AccessMiddleware, settings)
    # The app's own handlers are further in, and would not see what these two raise.
    app.add_middleware(ExceptionMiddleware, HANDLERS)
    app.add_middleware(ResponseMiddleware, app.state.metrics)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    state = app.state
    with ExitStack() as stack:
        worker = None
        if state.settings.run_studies:
            resources = Resources(state.settings.workers)
            worker = stack.enter_context(WorkerProcess(state.database, resources, _WORKER_NICENESS))
        if state.settings.ray_address:
            stack.enter_context(dispatcher_process(state.database, state.settings.ray_address))

        # This block ends only after the last response, which a simulation would hold up.
        async def end_work_at_shutdown() -> None:
            await state.stopping.wait()
            if worker:
                worker.stop()
            await asyncio.sleep(_GRACE_SECONDS)
            state.simulations.set()

        stack.callback(asyncio.create_task(end_work_at_shutdown()).cancel)
        yield
