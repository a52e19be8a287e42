"""What a waiting job of Slurm's depends on, from such as `afterok:12_*(unfulfilled),singleton`."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from queuetune.traces.queues.queue_state import MAX_DEPENDENCIES, SAME_TASK
from queuetune.traces.queues.slurm_rows import (
    RUNNING,
    WAITING,
    Row,
    limit_in,
    name_of,
    time_in,
    whole_of,
)

_ONE = re.compile(r"(after[a-z]*):([^(]+)(?:\((\w+)\))?|(singleton)(?:\((\w+)\))?")
_TARGET = re.compile(r"([0-9]+(?:_[0-9]+)?)(_\*)?(?:\+([0-9]{1,9}))?")
# Others wait for a start, or for what no queue shows, such as a burst buffer.
_ON_THE_END = ("afterok", "afterany", "afternotok", "aftercorr")


class Wait(NamedTuple):
    after: tuple[str, ...] = ()
    """The jobs and arrays that must end first."""
    until: float = 0
    """Infinite if it also waits for something that has no time."""
    hopeless: bool = False


def has_dependencies(row: Row) -> bool:
    return row["dependency"].startswith(("after", "singleton"))


class Dependencies:
    def __init__(self, rows: Sequence[Row]) -> None:
        """The whole queue, in order of submission."""
        self._rows = rows

    def of(self, row: Row) -> Wait:
        text = row["dependency"]
        waits = [self._one(part, row) for part in re.split("[,?]", text)]
        if "?" in text:
            return min(waits, key=self._soonest)
        after = tuple(dict.fromkeys(name for wait in waits for name in wait.after))
        until = max(wait.until for wait in waits) if len(after) <= MAX_DEPENDENCIES else math.inf
        return Wait(after[-MAX_DEPENDENCIES:], until, any(wait.hopeless for wait in waits))

    def _one(self, text: str, row: Row) -> Wait:
        if not (match := _ONE.fullmatch(text)):
            return Wait(until=math.inf)
        kind, state = match[1] or match[4], match[3] or match[5]
        if state == "failed":
            return Wait(until=math.inf, hopeless=True)
        if kind == "singleton":
            return Wait(self._namesakes.get(row["id"], ()))
        after, until = [], 0.0
        for target in map(_TARGET.fullmatch, match[2].split(":")):
            if target and kind in _ON_THE_END:
                after.append(
                    target[1] + (_own_task(row) if kind == "aftercorr" and target[2] else "")
                )
            elif target and kind == "after":
                until = max(until, self._start(target[1]) + 60 * int(target[3] or 0))
            else:
                until = math.inf
        return Wait(tuple(after), until)

    def _start(self, name: str) -> float:
        rows = self._named.get(name, ())
        starts = (x["state"] not in WAITING and time_in(x["started"]) for x in rows)
        return max((start or math.inf for start in starts), default=math.inf)

    def _soonest(self, wait: Wait) -> tuple[bool, bool, float]:
        """Of several that would each do, the one that is surest to be met soon stands for all."""
        rows = [row for name in wait.after for row in self._named.get(name, ())]
        unsure = wait.until == math.inf or any(row["priority"] == "0" for row in rows)
        unsure |= any(whole_of(name) not in self._named for name in wait.after)
        ends = (
            (time_in(x["started"]) or math.inf) + (limit_in(x["limit"]) or math.inf)
            if x["state"] in RUNNING
            else math.inf
            for x in rows
        )
        return wait.hopeless, unsure, max([wait.until, *ends])

    @cached_property
    def _named(self) -> dict[str, list[Row]]:
        named = defaultdict(list)
        for row in self._rows:
            for name in {row["id"], whole_of(row["id"])}:
                named[name].append(row)
        return named

    @cached_property
    def _namesakes(self) -> dict[str, tuple[str, ...]]:
        """A singleton waits for the last singleton of its name, and for those that came since."""
        earlier: dict[tuple[str, str], list[str]] = defaultdict(list)
        found = {}
        for row in self._rows:
            if row["state"] in WAITING or row["state"] in RUNNING:
                own = earlier[row["user"], row["name"]]
                if "singleton" in row["dependency"]:
                    found[row["id"]] = tuple(own)
                    own.clear()
                own.append(name_of(row["id"]))
        return found


def _own_task(row: Row) -> str:
    _, joint, task = row["id"].partition("_")
    return SAME_TASK if task.startswith("[") else joint + task
