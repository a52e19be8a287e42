"""A database or a disk that fails gives one line, and leaves no file half written."""

import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from queuetune.base.files import write_files, write_text
from queuetune.storage import database
from tests.support.server import EXAMPLES

RELEASED = Path(__file__).parents[1] / "compatibility" / "0.1.0" / "queuetune.db"
TRACE = (EXAMPLES / "jobs.csv", "--gpus", 32, "--first-jobs", 150)
WRITERS = [("optimize", *TRACE, "--evaluations", 30), ("studies", "--delete", 1)]
READERS = [("studies",), ("show", 1), ("query", 1, "prederr <= 50%"), ("clusters",)]


@pytest.fixture
def stored(tmp_path):
    """The default database, with a finished study."""
    path = Path(shutil.copy(RELEASED, tmp_path / "queuetune.db"))
    database.Database(path).close()
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@contextmanager
def disk_full_at(size):
    """Writing past this size of any file fails, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def make_read_only(path):
    """Root ignores a file's mode. SQLite also opens a file read-only if a later format wrote it."""
    with path.open("r+b") as file:
        file.seek(18)
        file.write(b"\3")


def refusal(outcome):
    assert outcome.code == 2, outcome
    (line,) = [line for line in outcome.err.splitlines() if line.startswith("Error: ")]
    assert outcome.err.endswith(f"{line}\n")
    return line


@pytest.mark.parametrize("command", WRITERS)
def test_a_locked_database(cli, stored, monkeypatch, command):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.05)
    with closing(sqlite3.connect(stored)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert f"{stored}: database is locked. Another program" in refusal(cli(*command))


@pytest.mark.parametrize("command", WRITERS)
def test_a_read_only_database_can_still_be_read(cli, stored, command):
    make_read_only(stored)
    assert "readonly database. Allow writing" in refusal(cli(*command))
    assert cli("show", 1).code == 0


@pytest.mark.parametrize("command", WRITERS + READERS)
def test_a_database_that_opens_but_is_damaged_further_in(cli, stored, command):
    with closing(sqlite3.connect(stored)) as connection:
        (size,) = connection.execute("PRAGMA page_size").fetchone()
        ours = "SELECT rootpage FROM sqlite_master WHERE tbl_name != 'queuetune_version'"
        pages = [page for (page,) in connection.execute(ours)]
    with stored.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)
    assert "The file is damaged" in refusal(cli(*command))


@pytest.mark.parametrize(
    "damage",
    ["studies SET settings = substr(settings, 9)", "workloads SET parquet = zeroblob(4000)"],
)
def test_damage_that_sqlite_does_not_notice(cli, stored, damage):
    with closing(sqlite3.connect(stored)) as connection, connection:
        connection.execute(f"UPDATE {damage}")
    assert "The file is damaged" in refusal(cli("simulate", "--study", 1, "--policy", "easy"))


def test_a_read_only_optuna_storage(cli, stored, folder):
    command = ("show", 1, "--optuna", f"sqlite:///{folder}/optuna.db")
    assert cli(*command).code == 0
    make_read_only(folder / "optuna.db")
    assert "readonly database" in refusal(cli(*command))


def test_a_new_database_on_a_full_disk_is_not_left_behind(cli, folder):
    with disk_full_at(0):
        outcome = cli("studies", "--db", folder / "new.db")
    assert "disk has room" in refusal(outcome)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        ("generate", "--jobs", 5000, "--out"),
        ("compare", *TRACE, "--policy", "easy", "--out"),
        ("report", 1, "--out"),
    ],
)
def test_a_full_disk_keeps_the_earlier_output(cli, stored, folder, command):
    write_text(folder / "result", "earlier")
    with disk_full_at(100_000):
        outcome = cli(*command, folder / "result")
    assert refusal(outcome) == f"Error: Cannot use {folder / 'result'}: File too large."
    assert [path.read_text() for path in folder.iterdir()] == ["earlier"]


def test_files_that_belong_together_are_written_all_or_none(folder):
    with disk_full_at(100), pytest.raises(OSError, match="large") as raised:
        write_files({folder / "a": "fits", folder / "b": "x" * 200, folder / "c": "fits"})
    assert raised.value.filename == str(folder / "b")
    assert not list(folder.iterdir())


def test_a_file_keeps_its_mode_and_its_links(folder):
    private, link = folder / "private", folder / "link"
    private.touch(0o600)
    link.symlink_to(private)
    write_text(link, "new")
    assert (private.read_text(), stat.S_IMODE(private.stat().st_mode)) == ("new", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize("flags", [[], ["--out", "/dev/stdout"]])
def test_standard_output_on_a_full_disk(flags):
    command = [sys.executable, "-m", "queuetune", "generate", "--jobs", "20", *flags]
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert ended.stderr.endswith(": No space left on device.\n")
    assert ended.stderr.count("\n") == 1
