"""Where the kernels' machine code is kept."""

import ast
import hashlib
import importlib.util
import os
import tempfile
from functools import cache
from pathlib import Path

import platformdirs

from queuetune.simulator.compiling.pointers import CHECKED


def cache_folder(module: str) -> Path | None:
    """A writable folder named after all the source that a module can compile, if there is one.

    numba notices changes only in the entry's own file, so it would run stale code after an
    upgrade that changes a function which the entry calls.
    """
    digest = hashlib.sha256(b"checked" if CHECKED else b"")
    for name in sorted(imported_modules(module)):
        digest.update(_source(name))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("queuetune")
    folder = Path(root) / f"kernels-{digest.hexdigest()[:16]}"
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


def imported_modules(module: str) -> set[str]:
    """The module, and every module of this package that it imports, however indirectly."""
    found, unread = {module}, [module]
    while unread:
        new = _direct_imports(unread.pop()) - found
        found |= new
        unread += new
    return found


@cache
def _direct_imports(module: str) -> set[str]:
    names: set[str] = set()
    for statement in ast.parse(_source(module)).body:
        if isinstance(statement, ast.Import):
            names |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            names |= {f"{statement.module}.{alias.name}" for alias in statement.names}
    ours = (name for name in names if name.startswith("queuetune."))
    return {name if _is_module(name) else name.rpartition(".")[0] for name in ours}


def _is_module(name: str) -> bool:
    parent = importlib.util.find_spec(name.rpartition(".")[0])
    return bool(parent and parent.submodule_search_locations and importlib.util.find_spec(name))


@cache
def _source(module: str) -> bytes:
    spec = importlib.util.find_spec(module)
    assert spec
    assert spec.origin
    return Path(spec.origin).read_bytes()
