"""One record of Slurm's, and the numbers, times and amounts in its cells."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError, LimitError
from queuetune.base.stopping import current_stop
from queuetune.base.words import quoted

GPU = "gres/gpu"
TYPED_GPU = "gres/gpu:"
MAX_CELLS = 200
_UNSET = ("(null)", "N/A", "n/a")
_NO_TIME = ("", "none", "unlimited", "infinite", "-1")
_AMOUNT = re.compile(r"([^=]+)=(-?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:e-?\d\d?)?)([kmgtp]?)b?")


@dataclass
class Row:
    cells: dict[str, str]
    """By their names in lower case."""
    where: str
    """Such as `slurm.txt, line 12`."""
    spelling: Mapping[str, str] = field(default_factory=dict)
    """The names as they were written."""
    cut: frozenset[str] = frozenset()
    """The cells that were too long for their columns."""

    def __post_init__(self) -> None:
        if len(self.cells) > MAX_CELLS:
            raise LimitError(f"{self.where}: one record has at most {MAX_CELLS} settings.")

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]], where: str) -> Self:
        given = list(pairs)
        cells = {name.lower(): value for name, value in given}
        return cls(cells, where, {name.lower(): name for name, _ in given})

    def __getitem__(self, name: str) -> str:
        """Empty for a cell that is absent or unset."""
        text = self.cells.get(key := name.lower(), "")
        if key in self.cut:
            raise InputError(
                f"{self.where}: {self.spelling.get(key, name)} is cut short, to {quoted(text)}. "
                "Print whole cells, with sacctmgr -P or with sinfo -N -o '%N|%R|%T|%G|%c|%m'."
            )
        return "" if text in _UNSET else text

    def over(self, other: "Row") -> "Row":
        """With the other's cells, where its own are absent, empty or cut short."""
        own = {key: text for key, text in self.cells.items() if text and key not in self.cut}
        theirs = {key: text for key, text in other.cells.items() if text and key not in other.cut}
        cut = (self.cut | other.cut) - own.keys() - theirs.keys()
        cells = other.cells | self.cells | theirs | own
        return Row(cells, self.where, {**other.spelling, **self.spelling}, cut)

    def refuse(self, name: str, wanted: str) -> InputError:
        return InputError(f"{self.where}: {name} is {quoted(self[name])}, which is not {wanted}.")

    def words(self, name: str) -> list[str]:
        """Those between commas, in lower case."""
        return [word.strip() for word in self[name].lower().split(",") if word.strip()]

    def is_on(self, name: str) -> bool:
        return self[name].lower() in ("yes", "true", "1", "up")

    def number(self, name: str) -> float | None:
        if not self[name]:
            return None
        if not re.fullmatch(r"-?\d{1,20}(\.\d{1,20})?", self[name]):
            raise self.refuse(name, "a number")
        return float(self[name])

    def seconds(self, name: str) -> float | None:
        """Of a length of time, in which a bare number is minutes."""
        if self[name].lower() in _NO_TIME:
            return None
        if (seconds := seconds_in(self[name], 60, 60)) is None:
            raise self.refuse(name, "a time such as 7-00:00:00")
        return seconds

    def amounts(self, name: str) -> dict[str, float]:
        """From such as `cpu=64,mem=2G,gres/gpu=8`, with memory in MiB."""
        return {kind: number * unit for kind, number, unit in self._with_units(name)}

    def weights(self, name: str) -> dict[str, float]:
        """For one of each, or for one MiB. In `mem=0.25G`, the unit is what costs 0.25."""
        return {kind: number / max(unit, 1) for kind, number, unit in self._with_units(name)}

    def _with_units(self, name: str) -> Iterable[tuple[str, float, float]]:
        for entry in self.words(name):
            if not (found := _AMOUNT.fullmatch(entry)):
                raise self.refuse(name, "a list such as cpu=64,gres/gpu=8")
            kind, unit = found[1].strip(), found[3]
            power = " kmgtp".index(unit) - 2 * (kind == "mem") if unit else 0
            yield kind, float(found[2]), 1024.0**power


def merged(rows: Iterable[Row]) -> Row:
    """Rows about one thing. The first that gives a cell decides it."""
    whole, *others = rows
    for row in others:
        current_stop().check()
        whole = whole.over(row)
    return whole
