"""Lists come in pages."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Row, Select, func, select

from queuetune.base.errors import InputError
from queuetune.base.value import Value

DEFAULT_PAGE = 50
MAX_PAGE = 1000
_MAX_OFFSET = 2**31 - 1

Item = TypeVar("Item")


class Page(Value, Generic[Item]):
    """One part of a list."""

    items: tuple[Item, ...]
    total: int
    """How long the whole list is."""
    limit: int
    offset: int


def nearest_page(read: Callable[[int, int], Page[Item]], limit: int, offset: int) -> Page[Item]:
    """The last page in place of one past the end, as after its last row was deleted."""
    page = read(limit, offset)
    return (
        page if page.items or not offset else read(limit, max(page.total - 1, 0) // limit * limit)
    )


def read_page(
    connection: Connection,
    statement: Select[Any],
    build: Callable[[Row[Any]], Item],
    limit: int,
    offset: int,
) -> Page[Item]:
    if not 1 <= limit <= MAX_PAGE or offset < 0:
        raise InputError(f"Give a limit from 1 to {MAX_PAGE:,} and an offset of 0 or more.")
    total = connection.scalar(select(func.count()).select_from(statement.order_by(None).subquery()))
    rows = connection.execute(statement.limit(limit).offset(min(offset, _MAX_OFFSET)))
    return Page(items=tuple(map(build, rows)), total=total or 0, limit=limit, offset=offset)
