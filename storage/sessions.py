"""Browser sessions that were signed out of. Every server must refuse their cookies."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import IntegrityError

from queuetune.storage.database import Database
from queuetune.storage.schema import now
from queuetune.storage.tables import ended_sessions


def end_session(db: Database, session: str, remember_for: timedelta) -> None:
    # It may have ended already, even at this moment, as after a double click.
    with suppress(IntegrityError), db.write() as connection:
        connection.execute(delete(ended_sessions).where(ended_sessions.c.expires_at < now()))
        ended = insert(ended_sessions).values(id=session, expires_at=now() + remember_for)
        connection.execute(ended)


def has_ended(db: Database, session: str) -> bool:
    with db.read() as connection:
        found = select(ended_sessions.c.id).where(ended_sessions.c.id == session)
        return connection.scalar(found) is not None
