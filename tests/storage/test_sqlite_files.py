"""A SQLite database is its owner's alone, and stays off network file systems."""

import os
import re
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from queuetune.base.errors import InputError
from queuetune.storage.database import Database
from queuetune.storage.presence import Presence, is_present
from queuetune.storage.studies import list_studies
from tests.support.studies import new_study

RELEASED = Path(__file__).parents[1] / "compatibility" / "0.2.0" / "queuetune.db"


@pytest.fixture(autouse=True, params=[0o022, 0], ids=["usual umask", "no umask"])
def _umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


@pytest.fixture
def default_file(tmp_path, monkeypatch):
    monkeypatch.delenv("QUEUETUNE_DB")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data" / "queuetune" / "queuetune.db"


@pytest.fixture
def mount(tmp_path_factory, monkeypatch):
    """Puts these folders, with their types, in the system's table of mounts."""

    def write(*mounts):
        table = tmp_path_factory.mktemp("proc") / "mounts"
        rows = [(str(point).replace(" ", r"\040"), kind) for point, kind in mounts]
        table.write_text("".join(f"disk {point} {kind} rw 0 0\n" for point, kind in rows))
        monkeypatch.setattr("queuetune.storage.sqlite_files._MOUNTS", table)

    return write


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_in(folder):
    return {re.sub(r"-[0-9a-f]{16}$", "", path.name): mode(path) for path in folder.rglob("*")}


def test_a_new_database_is_private_with_its_side_files_and_new_folders(tmp_path):
    tmp_path.chmod(0o755)
    with Database(tmp_path / "a" / "b" / "x.db") as db, Presence(db) as presence:
        new_study(db)
        assert is_present(db, presence.token)
        files = dict.fromkeys(["x.db", "x.db-wal", "x.db-shm", "x.db-owner"], 0o600)
        assert modes_in(tmp_path) == {"a": 0o700, "b": 0o700, **files}
    assert mode(tmp_path) == 0o755


def test_a_database_of_an_earlier_release_becomes_private(default_file):
    default_file.parent.mkdir(parents=True)
    shutil.copyfile(RELEASED, default_file)
    default_file.chmod(0o644)
    Path(f"{default_file}-owner-{1:016x}").touch(0o644)
    with closing(sqlite3.connect(default_file)) as still_running:
        still_running.execute("PRAGMA journal_mode = WAL")
        (count,) = still_running.execute("SELECT count(*) FROM studies").fetchone()
        with Database() as db:
            assert list_studies(db).total == count > 0
            assert list(modes_in(default_file.parent).values()) == [0o600] * 4
    assert mode(default_file.parent) == 0o700


def test_a_database_that_a_group_may_write_stays_theirs(tmp_path):
    Database(path := tmp_path / "[team].db").close()
    path.chmod(0o664)
    with Database(path) as db, Presence(db):
        new_study(db)
        assert list(modes_in(tmp_path).values()) == [0o660] * 4


def test_a_file_that_is_refused_keeps_its_mode(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("submit_time,gpus,duration\n" * 100)
    path.chmod(0o644)
    with pytest.raises(InputError, match="not a database"):
        Database(path)
    assert mode(path) == 0o644


@pytest.mark.parametrize("kind", ["nfs", "nfs4", "lustre", "gpfs", "panfs", "fuse.glusterfs"])
def test_the_default_on_a_network_home_is_refused_with_the_remedy(
    cli, default_file, tmp_path, mount, kind
):
    mount(("/", "ext4"), (tmp_path, "autofs"), (tmp_path, kind))
    outcome = cli("studies")
    assert outcome.code == 2
    assert f"network file system ({kind})" in outcome.err
    assert "export QUEUETUNE_DB=" in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_a_database_on_a_network_disk_is_left_whole_and_opens_once_moved(tmp_path, mount):
    home, local = tmp_path / "my home", tmp_path / "my home" / "local"
    with Database(home / "x.db") as db:
        new_study(db)
    before = (home / "x.db").read_bytes()
    (tmp_path / "link.db").symlink_to(home / "x.db")
    mount(("/", "ext4"), (local, "xfs"), (home, "nfs4"))
    with pytest.raises(InputError, match=r"cp -p '.*my home/x.db'\* "):
        Database(tmp_path / "link.db")
    assert (home / "x.db").read_bytes() == before
    local.mkdir()
    with Database(shutil.copy(home / "x.db", local)) as db:
        assert list_studies(db).total == 1
    Database(tmp_path / "my home too" / "x.db").close()
