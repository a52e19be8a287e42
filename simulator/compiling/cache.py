"""Where the kernels' machine code is kept."""

import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path

import platformdirs

from queuetune.simulator.compiling.pointers import CHECKED

# Kernels import only from these, as the layers in pyproject.toml say.
_COMPILED_FROM = ("compiling", "estimates", "kernels", "model")


@cache
def source_digest(simulator: Path) -> str:
    files = (file for name in _COMPILED_FROM for file in sorted((simulator / name).rglob("*.py")))
    return hashlib.sha256(b"".join([bytes(CHECKED), *map(Path.read_bytes, files)])).hexdigest()


def cache_folder() -> Path | None:
    """A writable folder named after all the source that can be compiled, if there is one.

    numba notices changes only in the entry's own file, so it would run stale code after an
    upgrade that changes a function which the entry calls.
    """
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("queuetune")
    folder = Path(root) / f"kernels-{source_digest(Path(__file__).parents[1])[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def forget(folder: Path | None) -> None:
    """Delete what numba keeps in a folder, so that it compiles again."""
    for file in list(folder.rglob("*.nb[ic]")) if folder else []:
        file.unlink(missing_ok=True)
