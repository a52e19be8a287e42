"""Tells a live owner from a dead one at once, with no clocks and no heartbeats.

An owner holds a lock, named by a random token, that the system frees when its process dies:
a session's advisory lock on PostgreSQL, and a locked file beside a SQLite database.
"""

import secrets
import stat
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import BigInteger, func, literal, select

from queuetune.base.errors import UnavailableError
from queuetune.storage.database import Database

# The server ends the session about 25 s after its client's machine falls silent.
_SESSION_SETTINGS = {
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "idle_session_timeout": "0",
}


class Presence(ExitStack):
    """While this is open, `is_present(db, token)` is true in every process."""

    def __init__(self, db: Database) -> None:
        super().__init__()
        self.token = secrets.randbits(63)
        with ExitStack() as stack:
            if db.is_sqlite:
                self._lock_file(db, stack)
            else:
                self._lock_session(db, stack)
            self.push(stack.pop_all())

    def _lock_file(self, db: Database, stack: ExitStack) -> None:
        path = _lock_path(db, self.token)
        try:
            stack.enter_context(FileLock(path, mode=_mode(db), thread_local=False))
        except OSError as error:
            raise UnavailableError(
                f"Cannot make a lock file beside the database, in {path.parent}: {error.strerror}. "
                "Allow writing there, or choose another database with --db."
            ) from None
        stack.callback(path.unlink, missing_ok=True)

    def _lock_session(self, db: Database, stack: ExitStack) -> None:
        connection = stack.enter_context(db.engine.connect())
        # Ending the session frees the lock; returning it to the pool would not.
        stack.callback(connection.invalidate)
        for name, value in _SESSION_SETTINGS.items():
            connection.execute(select(func.set_config(name, value, False)))
        connection.execute(select(func.pg_advisory_lock(literal(self.token, BigInteger))))
        connection.commit()


def is_present(db: Database, token: int) -> bool:
    """Also removes the lock file of an owner that it finds dead."""
    if not db.is_sqlite:
        with db.read() as connection:
            probe = func.pg_try_advisory_xact_lock_shared(literal(token, BigInteger))
            return not connection.scalar(select(probe))
    path = _lock_path(db, token)
    if not path.exists():
        return False
    try:
        with FileLock(path, mode=_mode(db), blocking=False):
            path.unlink(missing_ok=True)
    except (Timeout, PermissionError):
        # Another user's lock cannot be tried, and two owners would be worse than none.
        return True
    return False


def clear_away(db: Database, token: int | None) -> None:
    """Remove what a dead owner left behind, if there was one."""
    if db.is_sqlite and token is not None:
        is_present(db, token)


def _mode(db: Database) -> int:
    """Whoever can open a lock file can hold it, and so pass for a live owner."""
    return stat.S_IMODE(Path(str(db.url.database)).stat().st_mode) & ~stat.S_IRWXO


def _lock_path(db: Database, token: int) -> Path:
    return Path(f"{db.url.database}-owner-{token:016x}")
