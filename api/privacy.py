"""What a read token gets of a private cluster, and of the studies that may hold its jobs.

A token with a wider scope can send, change and cancel anybody's jobs, so it is an operator's.
"""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import AfterValidator

from queuetune.api.dependencies import Caller, Db, Live
from queuetune.api.tokens import Identity, too_narrow
from queuetune.scheduler.cluster_spec import NAME_PATTERN, check_name
from queuetune.scheduler.views import ClusterView
from queuetune.storage.database import Database
from queuetune.storage.live.privacy import why_workloads_are_private
from queuetune.storage.paging import Page
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.own_jobs import OwnJobs, PrivateError, list_for_users

ClusterName = Annotated[
    str,
    Path(json_schema_extra={"pattern": NAME_PATTERN}, examples=["main"]),
    AfterValidator(check_name),
]


async def _as_seen(
    clusters: Live, caller: Caller, name: ClusterName
) -> AsyncIterator[Clusters | OwnJobs]:
    if caller.is_operator or not await run_in_threadpool(clusters.is_private, name):
        yield clusters
        return
    try:
        yield OwnJobs(clusters, caller.user_of(name))
    except PrivateError as error:
        raise too_narrow("submit", str(error)) from None


Seen = Annotated[Clusters | OwnJobs, Depends(_as_seen, scope="function")]
"""The cluster in the path, as the caller may see it. No route for a read token takes `Live`."""


def list_as_seen(
    clusters: Clusters, caller: Identity, limit: int, offset: int
) -> Page[ClusterView]:
    if caller.is_operator:
        return clusters.list(limit, offset)
    return list_for_users(clusters, limit, offset)


def why_studies_are_closed(db: Database, caller: Identity) -> str | None:
    why = None if caller.is_operator else why_workloads_are_private(db)
    return why and f"Studies and workloads need a token with the submit scope here, since {why}."


async def _guard_studies(request: Request, db: Db, caller: Caller) -> None:
    if caller.is_operator:
        return
    if why := await run_in_threadpool(why_studies_are_closed, db, caller):
        # Signing in leads here.
        if request.scope["path"] == "/":
            home = f"/clusters/{caller.holder.cluster}" if caller.holder else "/clusters"
            raise HTTPException(303, why, {"Location": home})
        raise too_narrow("submit", why)


CLOSED_WHILE_PRIVATE = Depends(_guard_studies)
