"""Keeps one caller from using up a shared server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from queuetune.api.dependencies import Db, Server
from queuetune.api.settings import ServerSettings
from queuetune.base.errors import InputError
from queuetune.base.stopping import Stop, current_stop, stopping
from queuetune.optimizer.options import SearchOptions
from queuetune.usecases.searching.studies import count_studies

MAX_HEAVY_REQUESTS = 4


async def _stop_with_caller(request: Request) -> AsyncIterator[None]:
    stop = Stop(request.app.state.simulations)

    async def await_disconnect() -> None:
        # A route's own body has been read by now. Any other is dropped, up to its limit.
        with suppress(HTTPException):
            while (await request.receive())["type"] != "http.disconnect":
                pass
        request.state.caller_left = True
        stop.set()

    watcher = asyncio.create_task(await_disconnect())
    try:
        with stopping(stop):
            yield
    finally:
        watcher.cancel()


def turns(lane: str, places: int, *, by_cluster: bool = False) -> Any:
    """Requests wait here without a thread, so that cheap ones always find one."""

    async def take_turn(request: Request) -> AsyncIterator[None]:
        key = lane, by_cluster and request.path_params["name"]
        async with request.app.state.turns.setdefault(key, asyncio.Semaphore(places)):
            current_stop().check()
            yield

    return Depends(take_turn, scope="function")


async def _hold_room(request: Request, db: Db, settings: Server) -> AsyncIterator[None]:
    async with request.app.state.queueing:
        queued = (await run_in_threadpool(count_studies, db))["queued"]
        if queued >= settings.max_queued_studies:
            detail = (
                f"The queue is full: {queued:,} waiting. Try again when a study has ended, "
                "cancel one, or raise QUEUETUNE_MAX_QUEUED_STUDIES."
            )
            raise HTTPException(429, detail, {"Retry-After": "30"})
        yield


STOPS_WITH_CALLER = Depends(_stop_with_caller, scope="function")
"""Every route has this: its simulations end when the client leaves or the server stops.

It listens on the connection, so a route must take its body as a parameter, not from the request.
"""
HEAVY = turns("heavy", MAX_HEAVY_REQUESTS)
"""For a route that reads a trace or simulates one."""
QUEUES_A_STUDY = Depends(_hold_room, scope="function")


def check_budget(settings: ServerSettings, options: SearchOptions) -> None:
    options = options.budgeted()
    limits = (
        ("evaluations", options.evaluations, settings.max_evaluations, "EVALUATIONS"),
        ("time_limit", options.time_limit, settings.max_time_limit, "TIME_LIMIT"),
    )
    for field, asked, limit, variable in limits:
        if asked is not None and asked > limit:
            raise InputError(
                f"{field} would be {asked:,.0f} in all, but this server allows a study "
                f"{limit:,.0f}. Ask for less, or raise QUEUETUNE_MAX_{variable}."
            )
