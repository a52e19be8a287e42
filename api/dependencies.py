"""What routes ask for: the database, the settings, the caller, a scope, a page of a list."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Query, Request, Security
from fastapi.security import HTTPBearer

from queuetune.api.schemas import MAX_ID
from queuetune.api.settings import ServerSettings
from queuetune.api.tokens import Identity, Scope
from queuetune.storage.database import Database
from queuetune.storage.paging import DEFAULT_PAGE, MAX_PAGE

# These are coroutines because FastAPI would run each plain function on a thread of its own.


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _settings(request: Request) -> ServerSettings:
    settings: ServerSettings = request.app.state.settings
    return settings


async def _caller(request: Request) -> Identity:
    caller: Identity = request.state.caller
    return caller


@dataclass(frozen=True)
class Window:
    limit: int
    offset: int


async def _window(
    limit: Annotated[
        int, Query(ge=1, le=MAX_PAGE, description="The most items to give.")
    ] = DEFAULT_PAGE,
    offset: Annotated[int, Query(ge=0, le=MAX_ID, description="How many items to skip.")] = 0,
) -> Window:
    return Window(limit, offset)


Db = Annotated[Database, Depends(_database)]
Server = Annotated[ServerSettings, Depends(_settings)]
Caller = Annotated[Identity, Depends(_caller)]
Paging = Annotated[Window, Depends(_window)]
Id = Annotated[int, Path(ge=1, le=MAX_ID, examples=[1])]

# AccessMiddleware has checked the token. This puts it, and each route's scope, into OpenAPI.
_BEARER = HTTPBearer(
    scheme_name="token",
    description="The scopes are read, submit, execute and admin, and each includes those before "
    "it.",
    auto_error=False,
)


def _guard(scope: Scope) -> Callable[..., Awaitable[None]]:
    async def guard(
        caller: Caller, _: Annotated[object, Security(_BEARER, scopes=[scope])]
    ) -> None:
        caller.require(scope)

    return guard


READ = Depends(_guard("read"))
SUBMIT = Depends(_guard("submit"))
EXECUTE = Depends(_guard("execute"))
ADMIN = Depends(_guard("admin"))
