"""Spreading work that releases the GIL over this machine's cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from queuetune.base.stopping import stopped_on_exit, under

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> list[Result]:
    """The results in order. An error, Ctrl-C or the caller's stop ends all of the work."""
    with ThreadPoolExecutor(workers or available_cores()) as pool, stopped_on_exit() as stop:
        return list(pool.map(under(stop, work), items))
