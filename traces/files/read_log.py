"""What a reader skipped, assumed and warns of."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from queuetune.base.arrays import Ints

_PLACES_KEPT = 5
_MOST_WARNINGS = 20


@dataclass
class ReadLog:
    noun: str = "line"
    """What a place in this file is called: a line, a row or a record."""
    skipped: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[int]] = field(default_factory=dict)
    """The first few places of each reason for skipping."""
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    header: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """The column that each field was read from."""
    units: dict[str, str] = field(default_factory=dict)
    """What the bare numbers of a field were taken to count."""

    def skip(self, reason: str, places: Ints | list[int]) -> None:
        if len(places):
            self.skipped[reason] += len(places)
            kept = self.places.setdefault(reason, [])
            kept += np.asarray(places[: _PLACES_KEPT - len(kept)]).tolist()

    def assume(self, sentence: str) -> None:
        if sentence not in self.assumptions:
            self.assumptions.append(sentence)

    def warn(self, sentence: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and sentence not in self.warnings:
            self.warnings.append(sentence)

    def left_out(self, resource: str) -> None:
        self.warn(
            f"The resource {resource[:100]!r} is left out, but may be an accelerator. "
            f"To count each as a GPU, add --gpu-resource {resource[:100]!r}."
        )

    def describe_skipped(self) -> str:
        """Such as `step (12), no GPU (3)`."""
        return ", ".join(f"{reason} ({count:,})" for reason, count in self.skipped.most_common())
