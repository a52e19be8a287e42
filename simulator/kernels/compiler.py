"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

# No fast-math: the order of events depends on exact comparisons and on infinity.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that only other kernels call."""
    return cast(F, numba.njit(**_INNER)(function))


def inline(function: F) -> F:
    """The same, for a small function on the hot path."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def entry(function: F) -> F:
    """Compile a function that Python calls, and keep its machine code for later processes."""
    folder = cache_folder()
    before = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        compiled = numba.njit(cache=folder is not None, no_cfunc_wrapper=True, **_OPTIONS)
        return cast(F, compiled(function))
    finally:
        numba.config.CACHE_DIR = before


@cache
def cache_folder() -> Path | None:
    """A writable folder named after all the kernels' source, or None if there is none.

    numba notices changes only in the entry's own file, so it would run stale code after an
    upgrade that changes a function which the entry calls.
    """
    here = Path(__file__).parent
    shared = [here.parent / "model/routing.py", here.parent / "estimates/assumptions.py"]
    sources = [*sorted(here.rglob("*.py")), *shared]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("queuetune")
    folder = Path(root) / f"kernels-{digest[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder
