"""Many evaluations as arrays, so that a query compares them all at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints


class Row(NamedTuple):
    metrics: Mapping[str, float]
    feasible: bool
    settled: bool


@dataclass(frozen=True)
class FigureTable:
    """One row for each point, in order of id. It never changes, so threads may share it."""

    ids: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    feasible: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    settled: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    """Exact, or from the largest sample that a query can afford."""
    columns: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, figures: Mapping[int, Mapping[str, float]]) -> Self:
        """Of figures by id, taken as they are."""
        return cls().updated({id_: Row(metrics, True, True) for id_, metrics in figures.items()})

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, metric: str) -> Floats:
        """NaN where a point lacks the metric."""
        return self.columns[metric] if metric in self.columns else np.full(len(self), np.nan)

    def have(self, metrics: Iterable[str]) -> Flags:
        """Which points have all of these metrics."""
        return np.asarray(~np.isnan([self.column(name) for name in metrics]).any(axis=0))

    def updated(self, evaluations: Mapping[int, Row]) -> Self:
        """A table with these points added or replaced."""
        if not evaluations:
            return self
        changed = np.fromiter(evaluations, np.int64)
        ids = np.sort(np.append(self.ids, changed[~np.isin(changed, self.ids)]), kind="stable")
        new_rows = np.searchsorted(ids, changed)
        # New points mostly come last, and a slice is copied several times faster.
        in_place = np.array_equal(ids[: len(self)], self.ids)
        old_rows = slice(len(self)) if in_place else np.searchsorted(ids, self.ids)

        def merged(old: Any, new: Any) -> Any:
            column = np.empty(len(ids), old.dtype)
            column[old_rows] = old
            column[new_rows] = new
            return column

        plain = evaluations.values()
        metrics = [each.metrics for each in plain]
        return type(self)(
            ids=ids,
            feasible=merged(self.feasible, [each.feasible for each in plain]),
            settled=merged(self.settled, [each.settled for each in plain]),
            columns={
                name: merged(self.column(name), [each.get(name, np.nan) for each in metrics])
                for name in set(self.columns).union(*metrics)
            },
        )
