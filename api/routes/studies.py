"""Start, watch, steer and delete studies."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from queuetune.api.dependencies import ADMIN, READ, SUBMIT, Db, Id, Limit, Offset, Server
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY, QUEUES_A_STUDY, check_budget
from queuetune.api.problems import DATABASE_OUTAGES
from queuetune.api.schemas import MAX_ID, Name, SettingsRequest, StoredId, examples, part_of
from queuetune.base.errors import NotFoundError
from queuetune.base.value import Value
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.names import MAX_SECONDS
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.storage.paging import DEFAULT_PAGE, Page
from queuetune.storage.workloads import load_workload
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.installed import installed_settings
from queuetune.usecases.searching import studies
from queuetune.usecases.searching.studies import Study
from queuetune.usecases.settings import settings_for, with_usual_site

router = APIRouter(prefix="/v1/studies", tags=["studies"], route_class=JsonRoute)

_POLL_SECONDS = 0.25
_FRONT_SECONDS = 1.0  # A front can be megabytes, and changes many times a second.


class NewStudy(SearchOptions, SettingsRequest):
    """A workload, the size of the cluster, and any option of `queuetune optimize`."""

    workload: StoredId
    name: Name | None = None
    """Left out: the workload's name."""
    warm_start: StoredId | None = None
    """An earlier study, whose front the search starts from."""
    installed: StoredId | None = None
    """A point that has been applied, which is then part of today. With no `site`, that of its
    study is taken, and `gpus` may be left out."""


class Extension(Value):
    """How much further to search. With both, the first to run out ends the search."""

    evaluations: int | None = Field(default=None, ge=1, le=MAX_ID)
    time_limit: float | None = Field(default=None, gt=0, le=MAX_SECONDS)
    """In seconds."""


_NEW_STUDIES = examples(
    {
        "The defaults": {"workload": 1, "gpus": 32},
        "Short jobs first, by queues alone": {
            "workload": 1,
            "gpus": 32,
            "preference": "p99_wait <= 1.1x today minimize short_wait",
            "vary": ["queues"],
        },
        "Tail latency on Kueue": {
            "workload": 1,
            "gpus": 32,
            "mode": "gang",
            "target": "kueue",
            "objectives": ["p99_jct", "avg_prederr"],
            "evaluations": 500,
        },
    }
)
_EXTENSIONS = examples({"More evaluations": {"evaluations": 500}})


def _with_settings(
    db: Db, server: Server, new: Annotated[NewStudy, _NEW_STUDIES]
) -> tuple[NewStudy, Settings]:
    """Fitting a site is slow, so it comes before the turn at the queue that others wait for."""
    check_budget(server, part_of(new, SearchOptions))
    return new, settings_asked(db, new)


def settings_asked(db: Database, new: NewStudy) -> Settings:
    jobs = load_workload(db, new.workload)
    if new.installed:
        return installed_settings(db, new.given_settings(), new.installed, lambda: jobs)
    return settings_for(with_usual_site(new.given_settings(), jobs), lambda: jobs)


@router.post("", summary="Queue a search", status_code=202, dependencies=[SUBMIT, HEAVY])
def create_study(
    db: Db,
    asked: Annotated[tuple[NewStudy, Settings], Depends(_with_settings)],
    _: Annotated[None, QUEUES_A_STUDY],
    response: Response,
) -> Study:
    """Queue a search. Poll the study, or follow its events, until its `state` is `done`."""
    new, settings = asked
    options = part_of(new, SearchOptions)
    study = studies.create_study(
        db, new.workload, settings, options, name=new.name, warm_start=new.warm_start
    )
    response.headers["Location"] = f"{router.prefix}/{study.id}"
    return study


@router.get("", dependencies=[READ])
def list_studies(db: Db, limit: Limit = DEFAULT_PAGE, offset: Offset = 0) -> Page[Study]:
    """Newest first."""
    return studies.list_studies(db, limit, offset)


@router.get("/{study}", summary="Get its progress", dependencies=[READ])
def get_study(db: Db, study: Id) -> Study:
    """Its state and progress."""
    return studies.get_study(db, study)


@router.delete("/{study}", status_code=204, dependencies=[ADMIN])
def delete_study(db: Db, study: Id) -> None:
    """Stops it if it runs, and deletes its points."""
    studies.delete_study(db, study)


@router.post("/{study}/cancel", dependencies=[SUBMIT])
def cancel_study(db: Db, study: Id) -> Study:
    """Stop searching. What was found stays, and the study can be resumed."""
    return studies.cancel_study(db, study)


@router.post("/{study}/resume", status_code=202, dependencies=[SUBMIT, QUEUES_A_STUDY])
def resume_study(db: Db, study: Id) -> Study:
    """Queue a cancelled or failed study, to go on from its last stored step."""
    return studies.resume_study(db, study)


@router.post("/{study}/extend", status_code=202, dependencies=[SUBMIT, QUEUES_A_STUDY])
def extend_study(
    db: Db,
    server: Server,
    study: Id,
    more: Annotated[Extension, _EXTENSIONS],
) -> Study:
    """Queue a study that has stopped, with more evaluations or more time."""
    if more.evaluations or more.time_limit:
        extended = studies.with_more_budget(more.evaluations, more.time_limit)
        check_budget(server, extended(studies.get_study(db, study)))
    return studies.extend_study(db, study, more.evaluations, more.time_limit)


# Events are read from the database, so any server can stream a study that any worker runs.
@router.get(
    "/{study}/events",
    summary="Stream its progress",
    dependencies=[READ],
    response_class=EventSourceResponse,
)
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
