"""A query with its names, units and parameters resolved, ready to hold against figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.optimizer.preferences.answer import Bound, Goal, Parameter
from queuetune.optimizer.preferences.evidence import Baselines, Evidence
from queuetune.optimizer.preferences.request import RELATIONS
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.optimizer.preferences.writing import rounded, spell_bound
from queuetune.simulator.analysis.metric_names import Metric

T = TypeVar("T")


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


class Multiple(NamedTuple):
    factor: float
    baseline: str | None
    """None for the one that is best on the metric."""


@dataclass(frozen=True)
class Preference:
    clause: Clause
    bounds: tuple[Bound, ...]
    multiples: Mapping[int, Multiple]
    """What gives each relative bound its value, by the bound's index."""
    goal: Goal
    parameters: tuple[Parameter, ...]
    notices: tuple[str, ...]

    @property
    def metrics(self) -> set[str]:
        return {self.goal.metric, *(bound.metric for bound in self.bounds)}

    @property
    def required(self) -> list[Bound]:
        """The bounds that every match meets, whichever way an `or` goes."""
        return self.clause.fold([[each] for each in self.bounds], joined, lambda _: [])

    @property
    def all_required(self) -> bool:
        return self.clause.fold([True] * len(self.bounds), all, lambda _: False)

    @property
    def reading(self) -> str:
        return self.written(list(map(echo, self.bounds)))

    @property
    def terms(self) -> list[str]:
        """A text for each bound that asks the same again. A multiple of a baseline stays one."""
        texts = list(map(spell_bound, self.bounds))
        for at, (factor, baseline) in self.multiples.items():
            bound = self.bounds[at]
            texts[at] = f"{bound.metric} {bound.op} {factor:g}x {baseline or ''}".strip()
        return texts

    def written(self, bounds: Sequence[str]) -> str:
        """The clause and the goal, given a text for each bound."""

        def join(word: str) -> Callable[[list[str]], str]:
            return lambda parts: f"({f' {word} '.join(parts)})"

        condition = self.clause.fold(bounds, join("and"), join("or"))
        return f"{condition[1:-1]} {self.goal.direction} {self.goal.metric}".strip()

    def against(self, baselines: Baselines) -> Self:
        """With each relative bound following these figures of the baselines, if they have one."""
        bounds = list(self.bounds)
        for index, (factor, named) in self.multiples.items():
            metric = bounds[index].metric
            best = max if Metric.parse(metric).quantity.higher_is_better else min
            if rivals := [x for x in baselines if named in (None, x) and metric in baselines[x]]:
                name = best(rivals, key=lambda rival: baselines[rival][metric])
                value = factor * baselines[name][metric]
                bounds[index] = bounds[index].replace(value=value, relative=f"{factor:g}x {name}")
        return replace(self, bounds=tuple(bounds))

    def on_schederr(self, evidence: Evidence) -> Self:
        """With schederr for prederr, since no queue can mend what wrong estimates add."""

        def twin(metric: str) -> str:
            name = metric.replace("prederr", "schederr")
            return name if name in evidence.searched.columns else metric

        bounds = tuple(bound.replace(metric=twin(bound.metric)) for bound in self.bounds)
        read = replace(self, bounds=bounds, goal=self.goal.replace(metric=twin(self.goal.metric)))
        read = read.against(evidence.baseline_figures())
        return replace(read, parameters=evidence.parameters(read.bounds))

    def eligible(self, table: FigureTable) -> Flags:
        """The stable points that have every metric that the query names."""
        return table.feasible & table.have(self.metrics)

    def tests(self, table: FigureTable) -> list[Flags]:
        """For each bound, which points meet it."""
        return [meets(bound, table) for bound in self.bounds]

    def combine(self, tests: Sequence[Flags]) -> Flags:
        return self.clause.fold(tests, np.logical_and.reduce, np.logical_or.reduce)

    def matches(self, table: FigureTable) -> Flags:
        return self.eligible(table) & self.combine(self.tests(table))

    def met_by(self, figures: Mapping[str, float]) -> bool:
        return bool(self.matches(FigureTable.of({0: figures}))[0])


def joined(parts: list[list[T]]) -> list[T]:
    return [each for part in parts for each in part]


def meets(bound: Bound, table: FigureTable) -> Flags:
    return np.asarray(RELATIONS[bound.op].holds(table.column(bound.metric), bound.value))


def echo(bound: Bound) -> str:
    if bound.relative is None:
        return spell_bound(bound)
    short = rounded(bound.metric, bound.value, up=bound.op in (">", ">="))
    return f"{spell_bound(bound.replace(value=short))} ({bound.relative})"
