"""Opens SQLite or PostgreSQL, and gives transactions that behave alike on both."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from queuetune.base.errors import InputError, UnavailableError, missing_extra
from queuetune.base.private import data_folder
from queuetune.storage import migrate, sqlite_files

_BUSY_SECONDS = 30
_EXAMPLES = "Use sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
_DAMAGED = "The file is damaged, or is no database. Restore a backup, or choose another with --db."
_READ_ONLY = "Allow writing to the file and its folder, or choose another with --db."
_NO_ACCESS = (
    "Check that it is a file of yours, or choose another with --db. "
    "Other users reach a database through its owner's `queuetune serve`."
)
_NO_ROOM = "Check that its disk has room and works."
_SQLITE_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another program holds it. Close that program, and try again.",
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_IOERR: _NO_ROOM,
}


class DatabaseFailedError(OperationalError, UnavailableError):
    """A failure of the database and not of the statement, in one line that names the remedy."""

    def __init__(self, database: str, cause: BaseException) -> None:
        super().__init__(None, None, cause)
        reason = str(cause).strip().partition("\n")[0][:200].rstrip(".")
        remedy = _SQLITE_REMEDIES.get(_sqlite_code(cause), "Check --db or QUEUETUNE_DB.")
        self.explanation = f"the database {database}: {reason}. {remedy}"

    def __str__(self) -> str:
        return f"Cannot use {self.explanation}"


class Database:
    """A database, created or upgraded on opening. Threads may share one.

    `url` defaults to `QUEUETUNE_DB`, then to SQLite in the user's data folder. A plain path
    means a SQLite file.
    """

    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        url = url or os.environ.get("QUEUETUNE_DB") or data_folder() / "queuetune.db"
        self.url = _parse_url(os.fspath(url))
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        file = Path(str(self.url.database))
        is_new_file = self.is_sqlite and sqlite_files.prepare(file)
        self.engine = _open_sqlite(self.url) if self.is_sqlite else _open_postgres(self.url)
        event.listen(self.engine, "handle_error", self._explain_failure)
        try:
            self._prepare()
            # Only now, since a file that is refused may be another program's.
            if self.is_sqlite:
                sqlite_files.keep_private(file)
        except (DBAPIError, sqlite3.Error) as error:
            self.close()
            failure = DatabaseFailedError(str(self), getattr(error, "orig", error))
            if is_new_file and _SQLITE_REMEDIES.get(_sqlite_code(failure.orig)) == _NO_ROOM:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{file}{suffix}").unlink(missing_ok=True)
            raise InputError(f"Cannot open {failure.explanation}") from None
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    def ping(self) -> None:
        """Raises if the database cannot be read."""
        with self.read() as connection:
            connection.exec_driver_sql(f"SELECT version_num FROM {migrate.VERSION_TABLE}").all()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment throughout, and blocks no writer."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits as a whole.

        SQLite admits one at a time. On PostgreSQL, lock the rows that decide (`with_for_update`).
        """
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A deferred transaction fails at once, without waiting, if it reads then writes.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _explain_failure(self, context: ExceptionContext) -> None:
        cause = context.original_exception
        is_failure = isinstance(context.sqlalchemy_exception, OperationalError)
        # The pool answers a failed ping by connecting again.
        if (is_failure or _sqlite_code(cause) in _SQLITE_REMEDIES) and not context.is_pre_ping:
            raise DatabaseFailedError(str(self), cause)

    def _prepare(self) -> None:
        with self.read() as connection:
            if not migrate.needs_upgrade(connection):
                return
        with self.engine.connect() as connection:
            if self.is_sqlite:
                _use_write_ahead_log(connection)
                # SQLite alters a table by dropping it, which would cascade to its children.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            migrate.upgrade(connection)
            connection.commit()
            connection.invalidate()


def damaged(what: str) -> UnavailableError:
    """SQLite notices damage to its own structure, but not to the values inside."""
    return UnavailableError(f"Cannot read {what} in the database. {_DAMAGED}")


def _read_json(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except ValueError:
        raise damaged("a record") from None


def _sqlite_code(error: BaseException | None) -> int:
    """The low byte is the kind of failure, and the rest is detail."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _parse_url(text: str) -> URL:
    try:
        url = make_url(text) if "://" in text else URL.create("sqlite", database=text)
    except (ArgumentError, ValueError):
        raise InputError(f"The database address is not a URL. {_EXAMPLES}") from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise InputError(f"{url.drivername} databases are not supported. {_EXAMPLES}")
    if not url.database or url.database == ":memory:" or url.host:
        raise InputError(f"A SQLite database needs a file, after three slashes. {_EXAMPLES}")
    return URL.create("sqlite", database=str(Path(url.database).expanduser().resolve()))


def _open_sqlite(url: URL) -> Engine:
    engine = create_engine(
        url,
        # The driver's own BEGIN would leave reads and schema changes outside the transaction.
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        json_deserializer=_read_json,
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _use_write_ahead_log(connection: Connection) -> None:
    """The switch does not wait for other openers as statements do, so try again."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            return
        except DBAPIError as error:
            if "locked" not in str(error.orig) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _open_postgres(url: URL) -> Engine:
    try:
        return create_engine(
            url.update_query_dict({"connect_timeout": "10", **url.query}),
            connect_args={"client_encoding": "utf8"},
            json_deserializer=_read_json,
            pool_pre_ping=True,
            max_overflow=25,
        )
    except ImportError:
        raise missing_extra("PostgreSQL's driver", "postgres") from None
