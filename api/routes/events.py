"""A study's progress as server-sent events.

They are read from the database, so any server can stream a study that any worker runs.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from queuetune.api.dependencies import READ, Db
from queuetune.api.problems import DATABASE_OUTAGES
from queuetune.api.routes.studies import get_study
from queuetune.base.errors import NotFoundError
from queuetune.storage.database import Database
from queuetune.usecases.results import get_front
from queuetune.usecases.searching.studies import Study

router = APIRouter(prefix="/v1/studies", tags=["studies"])

_POLL_SECONDS = 0.25
_FRONT_SECONDS = 1.0  # A front can be megabytes, and changes many times a second.


@router.get("/{study}/events", dependencies=[READ], response_class=EventSourceResponse)
async def follow_study(
    request: Request, db: Db, first: Annotated[Study, Depends(get_study)]
) -> AsyncIterator[ServerSentEvent]:
    """`study` and `front` events hold what their routes give, at once and after each change.

    `end` comes last, with the final `state`. If the stream closes without it, connect again.
    """
    # On an outage or a shutdown the stream just closes, which makes a browser reconnect.
    with suppress(*DATABASE_OUTAGES):
        try:
            async for event in _changes(db, first, request.app.state.stopping):
                yield event
        except NotFoundError:
            yield ServerSentEvent(event="end", data={"state": "deleted"})


async def _changes(
    db: Database, study: Study, stopping: asyncio.Event
) -> AsyncIterator[ServerSentEvent]:
    sent_study, sent_revision, next_front = None, None, 0.0
    while not stopping.is_set():
        if study != sent_study:
            sent_study = study
            yield ServerSentEvent(event="study", raw_data=study.model_dump_json())
        if study.revision != sent_revision and (time.monotonic() >= next_front or not study.active):
            front = await run_in_threadpool(_front_json, db, study.id)
            sent_revision, next_front = study.revision, time.monotonic() + _FRONT_SECONDS
            yield ServerSentEvent(event="front", raw_data=front)
        if not study.active:
            yield ServerSentEvent(event="end", data={"state": study.state})
            return
        await asyncio.sleep(_POLL_SECONDS)
        study = await run_in_threadpool(get_study, db, study.id)


def _front_json(db: Database, study_id: int) -> str:
    return get_front(db, study_id).model_dump_json()
