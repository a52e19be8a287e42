"""Pausing the collector of cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_no_garbage() -> Iterator[None]:
    """For brief work that makes many objects, each batch of which would have all others scanned.

    Whoever paused it resumes it, so threads that overlap cannot keep it off for good.
    """
    was_on = gc.isenabled()
    if was_on:
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
