"""What routes ask for: the database, the settings, the caller, a scope, a part of a list."""

from typing import Annotated, Any, cast

from fastapi import Depends, Path, Query, Request, Security
from fastapi.security import HTTPBearer, SecurityScopes

from queuetune.api.schemas import MAX_ID
from queuetune.api.settings import ServerSettings
from queuetune.api.tokens import Identity, Scope
from queuetune.storage.database import Database
from queuetune.storage.paging import MAX_PAGE
from queuetune.usecases.live.clusters import Clusters


# These are coroutines because FastAPI would run each plain function on a thread of its own.
def _of_app(name: str) -> Any:
    async def read(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(read)


async def _caller(request: Request) -> Any:
    return request.state.caller


Db = Annotated[Database, _of_app("database")]
Live = Annotated[Clusters, _of_app("clusters")]
Server = Annotated[ServerSettings, _of_app("settings")]
Caller = Annotated[Identity, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most items to give.")]
Offset = Annotated[int, Query(ge=0, le=MAX_ID, description="How many items to skip.")]
Id = Annotated[int, Path(ge=1, le=MAX_ID, examples=[1])]

# AccessMiddleware has checked the token. This puts it, and each route's scope, into OpenAPI.
_BEARER = HTTPBearer(
    scheme_name="token",
    description="The scopes are read, submit, execute and admin, and each includes those before "
    "it.",
    auto_error=False,
)


async def _guard(
    caller: Caller, needed: SecurityScopes, _: Annotated[object, Depends(_BEARER)]
) -> None:
    for scope in needed.scopes:
        caller.require(cast(Scope, scope))


READ = Security(_guard, scopes=["read"])
SUBMIT = Security(_guard, scopes=["submit"])
EXECUTE = Security(_guard, scopes=["execute"])
ADMIN = Security(_guard, scopes=["admin"])
