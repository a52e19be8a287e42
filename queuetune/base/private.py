"""Files and folders that only their owner may use. Login nodes have many other users."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

OTHERS = stat.S_IRWXG | stat.S_IRWXO


def data_folder() -> Path:
    """It holds the default database and the token that `serve` makes."""
    return user_data_path("queuetune", appauthor=False)


def make_folder(folder: Path) -> None:
    """Folders that exist keep their modes, but for queuetune's own, which may be from 0.2.0."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        missing.mkdir(stat.S_IRWXU, exist_ok=True)
    if folder.resolve() == data_folder().resolve():
        withdraw(folder, OTHERS)


def create_file(path: Path, text: str = "") -> None:
    """Private from its first moment. Raises FileExistsError if there is one."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IRUSR | stat.S_IWUSR)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)


def withdraw(path: Path, permissions: int) -> None:
    """Somebody else's file is theirs to decide on, and one on a read-only disk cannot change."""
    with suppress(OSError):
        found = path.lstat()
        if found.st_uid == os.geteuid() and found.st_mode & permissions and not path.is_symlink():
            path.chmod(stat.S_IMODE(found.st_mode) & ~permissions)
