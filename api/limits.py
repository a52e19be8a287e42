"""Keeps one caller from using up a shared server."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from queuetune.api.dependencies import Db, Server
from queuetune.api.settings import ServerSettings
from queuetune.base.errors import InputError
from queuetune.optimizer.options import SearchOptions
from queuetune.usecases.searching.studies import count_studies

MAX_HEAVY_REQUESTS = 4


class Turns:
    """Requests wait here without a thread, so that cheap ones always find one."""

    def __init__(self) -> None:
        self.heavy = asyncio.Semaphore(MAX_HEAVY_REQUESTS)
        self.queueing = asyncio.Lock()


async def _take_turn(request: Request) -> AsyncIterator[None]:
    async with request.app.state.turns.heavy:
        yield


async def _hold_room(request: Request, db: Db, settings: Server) -> AsyncIterator[None]:
    async with request.app.state.turns.queueing:
        queued = (await run_in_threadpool(count_studies, db))["queued"]
        if queued >= settings.max_queued_studies:
            detail = (
                f"The queue is full: {queued:,} waiting. Try again when a study has ended, "
                "cancel one, or raise QUEUETUNE_MAX_QUEUED_STUDIES."
            )
            raise HTTPException(429, detail, {"Retry-After": "30"})
        yield


HEAVY = Depends(_take_turn, scope="function")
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
