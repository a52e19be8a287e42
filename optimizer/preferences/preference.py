"""A query with its names, units and parameters resolved, ready to hold against figures."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeVar

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.optimizer.preferences.answer import Bound, Goal, Parameter
from queuetune.optimizer.preferences.request import Operator
from queuetune.optimizer.preferences.table import FigureTable, Row
from queuetune.optimizer.preferences.writing import rounded, spell_bound

T = TypeVar("T")

_TESTS: dict[Operator, Callable[[Floats, float], Flags]] = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass(frozen=True)
class Clause:
    """Bounds, by their index, and further clauses. Every `not` has been moved into the bounds."""

    word: Literal["and", "or"]
    parts: tuple["int | Clause", ...]

    def fold(
        self, leaves: Sequence[T], both: Callable[[list[T]], T], either: Callable[[list[T]], T]
    ) -> T:
        """Combine one value for each bound into one for the clause."""
        values = [
            part.fold(leaves, both, either) if isinstance(part, Clause) else leaves[part]
            for part in self.parts
        ]
        return both(values) if self.word == "and" else either(values)


@dataclass(frozen=True)
class Preference:
    clause: Clause
    bounds: tuple[Bound, ...]
    holdout_bounds: tuple[Bound, ...]
    """The same, but a relative one follows the baseline's held-out figure."""
    goal: Goal
    parameters: tuple[Parameter, ...]
    notices: tuple[str, ...]

    @property
    def metrics(self) -> set[str]:
        return {self.goal.metric, *(bound.metric for bound in self.bounds)}

    @property
    def all_required(self) -> bool:
        return self.clause.fold([True] * len(self.bounds), all, lambda _: False)

    @property
    def required(self) -> list[Bound]:
        """The bounds that every match meets, whichever way an `or` goes."""
        indexes = self.clause.fold(
            [[index] for index in range(len(self.bounds))],
            lambda parts: [index for part in parts for index in part],
            lambda _: [],
        )
        return [self.bounds[index] for index in indexes]

    @property
    def reading(self) -> str:
        def join(word: str) -> Callable[[list[str]], str]:
            return lambda parts: f"({f' {word} '.join(parts)})"

        condition = self.clause.fold(list(map(_echo, self.bounds)), join("and"), join("or"))
        return f"{condition[1:-1]} {self.goal.direction} {self.goal.metric}".strip()

    def on_holdout(self) -> Self:
        return replace(self, bounds=self.holdout_bounds)

    def eligible(self, table: FigureTable) -> Flags:
        """The stable points that have every metric that the query names."""
        return table.feasible & table.have(self.metrics)

    def tests(self, table: FigureTable) -> list[Flags]:
        """For each bound, which points meet it."""
        return [_TESTS[each.op](table.column(each.metric), each.value) for each in self.bounds]

    def combine(self, tests: Sequence[Flags]) -> Flags:
        return self.clause.fold(tests, np.logical_and.reduce, np.logical_or.reduce)

    def matches(self, table: FigureTable) -> Flags:
        return self.eligible(table) & self.combine(self.tests(table))

    def met_by(self, figures: Mapping[str, float]) -> bool:
        return bool(self.matches(FigureTable().updated({0: Row(figures, True, True)}))[0])


def _echo(bound: Bound) -> str:
    if bound.relative is None:
        return spell_bound(bound)
    short = rounded(bound.metric, bound.value, up=bound.op in (">", ">="))
    return f"{spell_bound(bound.replace(value=short))} ({bound.relative})"
