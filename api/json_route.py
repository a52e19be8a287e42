"""A route that validates its JSON body on a thread, and only for a caller who may use it."""

from collections.abc import Callable, Coroutine, Iterator
from typing import Any, cast

from fastapi import Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from queuetune.api.middleware.bodies import JSON_BODY, JsonBody
from queuetune.api.tokens import Scope


class JsonRoute(APIRoute):
    """FastAPI validates on the event loop, where a large body keeps every other caller waiting.

    It is handed the finished value instead, which it accepts as it is.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            body: JsonBody | None = request.scope.pop(JSON_BODY, None)
            if body is None or body.data is None or self.body_field is None:
                return await handler(request)
            for scope in _scopes(self.dependant):
                request.state.caller.require(scope)
            validate = self.body_field.validate
            value, errors = await body.off_loop(lambda: validate(body.data, loc=("body",)))
            if errors:
                raise RequestValidationError(list(map(_by_field, errors)), body=body.data)
            return await handler(_ValidatedRequest(request, value))

        return handle


class _ValidatedRequest(Request):
    def __init__(self, request: Request, value: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._value = value

    async def json(self) -> Any:
        return self._value


def _by_field(error: dict[str, Any]) -> dict[str, Any]:
    """In a union, pydantic also puts the names of a choice's validators into the path."""
    return error | {"loc": [x for x in error["loc"] if not str(x).startswith("function-")]}


def _scopes(dependant: Dependant) -> Iterator[Scope]:
    """Those that the route's guards ask for."""
    yield from cast(list[Scope], dependant.own_oauth_scopes or [])
    for dependency in dependant.dependencies:
        yield from _scopes(dependency)
