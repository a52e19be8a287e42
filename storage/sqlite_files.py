"""Keeps a SQLite database on a disk where it is safe, and from other users."""

import glob
import re
import shlex
import stat
import threading
from contextlib import suppress
from pathlib import Path

from queuetune.base import private
from queuetune.base.errors import InputError

_MOUNTS = Path("/proc/self/mounts")
_NETWORK_DISKS = re.compile(
    r"(fuse\.)?(nfs\d?|cifs|smb\w*|afs|lustre|gpfs|beegfs|ceph.*|wekafs|panfs|dvs|pvfs2|orangefs"
    r"|gfs2|ocfs2|glusterfs|daos|quobyte|mfs|juicefs|sshfs|s3fs|gcsfuse|blobfuse2?|rclone)"
)
_SIDE_FILES = ("-wal", "-shm", "-journal", "-owner-*")
# Closing a file drops this process's locks on it, so no thread may open one that is being made.
_creating = threading.Lock()


def prepare(file: Path) -> bool:
    """Whether the file is new. SQLite gives its side files the mode of this one."""
    _refuse_network_disk(file)
    try:
        private.make_folder(file.parent)
        with _creating, suppress(FileExistsError):
            private.create_file(file)
            return True
    except OSError as error:
        raise InputError(
            f"Cannot make the database {file}: {error.strerror}. Allow writing to its folder, "
            "or choose another with --db."
        ) from None
    return False


def keep_private(file: Path) -> None:
    """For one that others may read, as after it was restored from a copy.

    No version lets a group write, so a file that does was shared with that group on purpose.
    """
    unwanted = stat.S_IRWXO if file.stat().st_mode & stat.S_IWGRP else private.OTHERS
    for suffix in ("", *_SIDE_FILES):
        for path in file.parent.glob(glob.escape(file.name) + suffix):
            private.withdraw(path, unwanted)


def _refuse_network_disk(file: Path) -> None:
    """SQLite's processes share memory through a file, which two machines cannot do."""
    kind = _file_system(file)
    if not _NETWORK_DISKS.fullmatch(kind):
        return
    if file.exists():
        first = (
            "Nothing was changed. To keep its contents, stop what uses it, and copy it with its "
            f"side files: cp -p {shlex.quote(str(file))}* LOCAL-FOLDER/"
        )
    else:
        first = "For a trial: export QUEUETUNE_DB=$(mktemp -d)/queuetune.db"
    raise InputError(
        f"Cannot keep the database {file} on a network file system ({kind}), where SQLite can be "
        "damaged. Set QUEUETUNE_DB, or --db, to a file on a local disk (`df --local` lists "
        f"them), or to postgresql://USER@HOST/NAME. {first}"
    )


def _file_system(file: Path) -> str:
    """Its type, or nothing where the system does not say."""
    try:
        lines = _MOUNTS.read_text(errors="surrogateescape").split("\n")
    except OSError:
        return ""
    kind = nearest = ""
    for line in filter(None, lines):
        _, escaped, mounted, *_ = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        if file.is_relative_to(point) and len(point) >= len(nearest):
            kind, nearest = mounted, point
    return kind
