"""The stated limits on a site. Within them it is checked in time proportional to its size."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from graphlib import CycleError, TopologicalSorter

from queuetune.base.errors import InputError

MAX_TREE_DEPTH = 100
MAX_ASSOCIATIONS = 200_000
"""Accounts, the users of each, and named caps, together."""
MAX_QOS = 20_000
MAX_PARTITIONS = 2_000
MAX_LISTED = 10_000
"""Of node groups, outages, reservations, cohorts, flavours and priority classes, each."""
MAX_CHANGED = 1_000
"""Settings in one change."""
MAX_SENTENCES = 100
MAX_SENTENCE = 2_000


_from_storage = ContextVar("from_storage", default=False)


@contextmanager
def reading_stored() -> Iterator[None]:
    """What a database holds must open, however deep its accounts are."""
    token = _from_storage.set(True)
    try:
        yield
    finally:
        _from_storage.reset(token)


def roots_of(parents: Mapping[str, str]) -> dict[str, str]:
    """The top of each name's tree. Refuses a circle, and a tree that is too deep."""
    found: dict[str, tuple[str, int]] = {}
    for start in parents:
        name, path = start, dict[str, None]()
        while name in parents and name not in found:
            if name in path:
                raise InputError(f"{name!r} is its own ancestor; mend a parent")
            path[name], name = None, parents[name]
        root, depth = found.get(name, (name, 0))
        if depth + len(path) > MAX_TREE_DEPTH and not _from_storage.get():
            raise InputError(
                f"{start!r} is more than {MAX_TREE_DEPTH} levels deep, which is the limit; "
                "give it a parent nearer the top"
            )
        for level, name in enumerate(reversed(path), depth + 1):
            found[name] = root, level
    return {name: root for name, (root, _) in found.items()}


def depths_of(victims: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """For each name that preempts or is preempted, the most steps down to it. Refuses a circle."""
    try:
        upwards = list(TopologicalSorter(victims).static_order())
    except CycleError as error:
        raise InputError(f"{error.args[1][0]!r} could preempt itself; mend a `preempts`") from None
    depths = dict.fromkeys(upwards, 0)
    for name in reversed(upwards):
        for victim in victims.get(name, ()):
            depths[victim] = max(depths[victim], depths[name] + 1)
    return depths
