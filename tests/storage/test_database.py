import importlib
import pkgutil
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pytest
from alembic import op
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, func, inspect, select, text

import queuetune.storage
from queuetune.base.errors import InputError
from queuetune.storage import migrate
from queuetune.storage.database import Database
from queuetune.storage.schema import metadata
from queuetune.storage.studies import list_studies
from queuetune.storage.tables import studies
from tests.support.studies import new_study


@pytest.fixture
def outsider(database_url):
    """An engine that neither creates nor upgrades anything."""
    engine = create_engine(database_url)
    yield engine
    engine.dispose()


def contents(engine):
    with engine.connect() as connection:
        tables = inspect(connection).get_table_names()
        return {name: connection.execute(text(f"SELECT * FROM {name}")).all() for name in tables}


def test_the_migrations_give_the_models(db):
    for module in pkgutil.walk_packages(queuetune.storage.__path__, "queuetune.storage."):
        importlib.import_module(module.name)
    options = {"version_table": migrate.VERSION_TABLE, "compare_server_default": True}
    with db.read() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, metadata) == []
        for table in metadata.tables.values():
            stored = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert stored == [column.name for column in table.primary_key]


def test_file_names_list_the_revisions_in_order():
    scripts = ScriptDirectory(str(migrate.MIGRATIONS)).walk_revisions()
    assert migrate.known_revisions() == [script.revision for script in scripts][::-1]


@pytest.mark.parametrize("revision", migrate.known_revisions()[:-1])
def test_an_older_schema_is_upgraded(database_url, outsider, revision):
    with outsider.begin() as connection:
        migrate.upgrade(connection, revision)
    assert contents(outsider)[migrate.VERSION_TABLE] == [(revision,)]
    Database(database_url).close()
    assert contents(outsider)[migrate.VERSION_TABLE] == [(migrate.known_revisions()[-1],)]


def test_an_upgrade_takes_back_a_guess_at_why_workers_died(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "compatibility/0.2.0/queuetune.db", tmp_path)
    died = "5 processes in a row died in the same step"
    guess = ", perhaps for lack of memory. Resume it on a larger machine, or search on fewer jobs."
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE studies SET error = ?", [died + guess])
    with Database(path) as db:
        assert list_studies(db).items[0].error.startswith(f"{died}. How is not known.")


def test_a_newer_database_is_refused_untouched(database_url, outsider):
    with Database(database_url) as db:
        new_study(db)
        with db.write() as connection:
            connection.execute(text(f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'"))
    before = contents(outsider)
    with pytest.raises(InputError, match=r"newer queuetune.*9999.*Upgrade queuetune"):
        Database(database_url)
    assert contents(outsider) == before


def test_a_refused_file_keeps_every_byte(tmp_path):
    path = tmp_path / "newer.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"CREATE TABLE {migrate.VERSION_TABLE} AS SELECT 9 AS version_num")
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer queuetune"):
        Database(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_another_programs_database_is_refused_untouched(database_url, outsider):
    with outsider.begin() as connection:
        connection.execute(text("CREATE TABLE studies (study_id integer)"))
    with pytest.raises(InputError, match="another program"):
        Database(database_url)
    assert contents(outsider) == {"studies": []}


def test_a_failed_upgrade_leaves_nothing(database_url, outsider, monkeypatch):
    create_table = op.create_table

    def fail_late(name, *columns, **options):
        if name == "baselines":
            raise RuntimeError("power cut")
        return create_table(name, *columns, **options)

    with monkeypatch.context() as patch:
        patch.setattr(op, "create_table", fail_late)
        with pytest.raises(RuntimeError, match="power cut"):
            Database(database_url)
    assert contents(outsider) == {}
    Database(database_url).close()


def test_threads_may_open_a_new_database_at_once(database_url):
    together = Barrier(6)

    def open_and_write(_):
        together.wait()
        with Database(database_url) as db:
            return new_study(db).id

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(open_and_write, range(6))) == [1, 2, 3, 4, 5, 6]


def test_processes_may_open_a_new_database_at_once(database_url):
    script = (
        "import sys, alembic.command; from queuetune.storage.database import Database\n"
        "print(flush=True); input(); Database(sys.argv[1]).ping()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, "-c", script, database_url]
    openers = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for opener in openers:
        opener.stdout.readline()
    for opener in openers:
        opener.stdin.write(b"\n")
    for opener in openers:
        opener.communicate()
    assert [opener.returncode for opener in openers] == [0, 0, 0]


def test_a_reader_sees_one_moment_and_blocks_no_writer(db):
    count = select(func.count()).select_from(studies)
    with db.read() as connection:
        assert connection.scalar(count) == 0
        new_study(db)
        assert connection.scalar(count) == 0
    assert list_studies(db).total == 1


def test_the_default_is_a_file_in_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("QUEUETUNE_DB")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with Database() as db:
        assert Path(db.url.database).is_relative_to(tmp_path)
        assert Path(db.url.database).is_file()


def test_a_plain_path_is_a_sqlite_file(tmp_path):
    path = tmp_path / "new folder" / "50% #1?.db"
    with Database(path) as db:
        new_study(db)
    assert path.is_file()


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("mysql://localhost/x", "mysql databases are not supported"),
        ("sqlite://", "needs a file"),
        ("sqlite:///:memory:", "needs a file"),
        ("sqlite://two-slashes.db", "three slashes"),
        ("://", "not a URL"),
        ("postgresql://localhost:port/x", "not a URL"),
    ],
)
def test_a_bad_address_is_refused(url, reason):
    with pytest.raises(InputError, match=reason):
        Database(url)


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text("submit_time,gpus,duration\n" * 100)
    with pytest.raises(InputError, match="not a database"):
        Database(path)
    assert path.read_text() == "submit_time,gpus,duration\n" * 100


def test_an_absent_server_is_reported_without_the_password(tmp_path):
    pytest.importorskip("psycopg", reason="needs the postgres extra")
    with pytest.raises(InputError, match="Cannot open the database") as refusal:
        Database(f"postgresql://ada:hunter2@/x?host={tmp_path}&password=hunter2")
    assert "hunter2" not in str(refusal.value)
