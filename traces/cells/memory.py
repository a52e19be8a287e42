"""Amounts of memory in cells, as MiB. Every unit is binary, as batch schedulers have it."""

import re
from collections.abc import Callable

from queuetune.base.durations import NUMBER

_UNIT_WORDS = (
    "b byte bytes",
    "k kb ki kib kbytes kilobyte kilobytes",
    "m mb mi mib mbytes megabyte megabytes",
    "g gb gi gib gbytes gigabyte gigabytes",
    "t tb ti tib tbytes terabyte terabytes",
    "p pb pi pib pbytes",
)
MEMORY_UNITS = {
    word: 1024.0 ** (place - 2) for place, words in enumerate(_UNIT_WORDS) for word in words.split()
}
PER_CPU, PER_NODE = r"\d ?[kmgtp]?c$", r"\d ?[kmgtp]?n$"
"""Such as `4000Mc` and `64Gn`, which Slurm wrote before 21.08."""
_AMOUNT = re.compile(rf"({NUMBER}) ?([a-z]*?)[cn]?")


def parse_memory(text: str, number: Callable[[str], float] = float, unit: float = 1.0) -> float:
    """Of folded text. A bare number counts in `unit`."""
    found = _AMOUNT.fullmatch(text)
    if not found or (found[2] and found[2] not in MEMORY_UNITS):
        raise ValueError("is not an amount of memory such as 512 or 64G")
    return number(found[1]) * MEMORY_UNITS.get(found[2], unit)
