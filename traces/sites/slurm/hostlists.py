"""Slurm's lists of names, such as `gpu[01-04,07],rack[1-2]n[1-8]`."""

import itertools
import math
import re

from queuetune.base.errors import InputError, LimitError
from queuetune.base.stopping import current_stop
from queuetune.base.words import quoted
from queuetune.simulator.model.sites.nodes import MAX_NODES

MAX_NAMES = 3_000_000
"""In all the lists of one cluster together."""
_MAX_NAME = 253
_ENTRY = re.compile(r"(?:[^\s,\[\]]++|\[[^\[\]]*+\])++")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?")


class Hostlists:
    """Spells lists out, until they have stood for too many names."""

    def __init__(self) -> None:
        self._names = 0

    def expand(self, text: str, where: str) -> list[str]:
        current_stop().check()
        if _ENTRY.sub("", text).strip(", \t"):
            raise _malformed(text, where)
        names: list[str] = []
        for entry in _ENTRY.findall(text):
            parts = re.split(r"\[(.*?)\]", entry)
            ranges = [_ranges(part, text, where) for part in parts[1::2]]
            if sum(map(len, parts[::2])) + len(ranges) > _MAX_NAME:
                raise _malformed(text, where)
            count = math.prod(sum(len(numbers) for numbers, _ in each) for each in ranges)
            if len(names) + count > MAX_NODES:
                raise LimitError(f"{where}: {quoted(text)} names more than {MAX_NODES:,} nodes.")
            self.count(count, where)
            choices = [[part] for part in parts]
            choices[1::2] = [
                [f"{n:0{width}}" for numbers, width in each for n in numbers] for each in ranges
            ]
            names += map("".join, itertools.product(*choices))
        return names

    def count(self, names: int, where: str) -> None:
        self._names += names
        if self._names > MAX_NAMES:
            raise LimitError(
                f"{where}: the lists of nodes hold more than {MAX_NAMES:,} names together. "
                "Leave out old reservations, or partitions that have no GPUs."
            )


def _ranges(inside: str, text: str, where: str) -> list[tuple[range, int]]:
    """Each with the width to which its numbers are padded."""
    ranges = []
    for part in inside.split(","):
        found = _RANGE.fullmatch(part.strip())
        if not found or not (numbers := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise _malformed(text, where)
        ranges.append((numbers, len(found[1])))
    return ranges


def _malformed(text: str, where: str) -> InputError:
    return InputError(f"{where}: {quoted(text)} is not a list of nodes such as gpu[01-04,07].")
