"""What all tables share. A change to any table needs a revision in alembic/versions/."""

from datetime import UTC, datetime
from numbers import Real

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, MetaData, TypeDecorator

from queuetune.base.errors import InputError

MAX_ID = 2**63 - 1

metadata = MetaData(
    # Later migrations can only drop a constraint whose name they know.
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows only in a column declared INTEGER, which there has 64 bits.
Id = BigInteger().with_variant(Integer(), "sqlite")
Json = JSON(none_as_null=True)


class Timestamp(TypeDecorator[datetime]):
    """A moment in UTC. SQLite would give it back without its zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def storable(id_: int) -> int:
    """The id, or one that no row has if the drivers could not even send it."""
    if not isinstance(id_, Real):
        raise InputError(
            f"Expected an id, such as front.study or point.id, not a {type(id_).__name__}."
        )
    return id_ if 0 < id_ <= MAX_ID else 0
