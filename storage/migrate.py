"""Creates and upgrades the schema, and refuses a database that is not ours to change."""

import threading
from pathlib import Path

from sqlalchemy import Connection, column, func, inspect, select, table

from queuetune.base.errors import InputError
from queuetune.storage.tables import studies, workloads

VERSION_TABLE = "queuetune_version"
MIGRATIONS = Path(__file__).parents[1] / "migrations"

_UPGRADE_LOCK = int.from_bytes(b"qtschema")
# Alembic keeps the running migration in module globals.
_one_upgrade_at_a_time = threading.Lock()


def known_revisions() -> list[str]:
    """Oldest first. Read from the file names, which saves importing Alembic on most opens."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*_*.py"))


def needs_upgrade(connection: Connection) -> bool:
    """Reads only, so that a refused database stays as it was."""
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in tables:
        if taken := tables & {studies.name, workloads.name}:
            raise InputError(
                f"This database belongs to another program: it has a table {min(taken)!r} that "
                "queuetune did not make. Give queuetune a database of its own with --db."
            )
        return True
    revision = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    known = known_revisions()
    if revision not in known:
        raise InputError(
            f"This database was written by a newer queuetune (schema {revision}; this version "
            f"knows up to {known[-1]}), and was left untouched. Upgrade queuetune, or choose "
            "another database with --db."
        )
    return bool(revision != known[-1])


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Runs inside the caller's write transaction, so it happens wholly or not at all."""
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_UPGRADE_LOCK)))
    if not needs_upgrade(connection):
        return
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _one_upgrade_at_a_time:
        command.upgrade(config, revision)
