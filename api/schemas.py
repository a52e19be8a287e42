"""Shapes that several routes share."""

from typing import Annotated, Any, TypeVar

from fastapi.openapi.models import Example
from pydantic import BaseModel, Field

from queuetune.base.value import Value
from queuetune.storage.paging import Page
from queuetune.storage.records import MAX_NAME

__all__ = ["MAX_ID", "Name", "Page", "StoredId", "examples", "part_of"]

MAX_ID = 2**31 - 1
StoredId = Annotated[int, Field(ge=1, le=MAX_ID)]
Name = Annotated[str, Field(max_length=MAX_NAME)]

Part = TypeVar("Part", bound=Value)


def examples(bodies: dict[str, Any]) -> dict[str, Example]:
    """Request bodies by their titles, for OpenAPI."""
    return {title: Example(value=body) for title, body in bodies.items()}


def part_of(request: BaseModel, kind: type[Part]) -> Part:
    """A request is flat, like a command's options. This picks out the fields of one value."""
    given = request.model_fields_set & kind.model_fields.keys()
    return kind.parse({name: getattr(request, name) for name in given})
