"""All that a query is answered from."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.base.errors import InputError
from queuetune.optimizer.front import BaselinePoint
from queuetune.optimizer.preferences.answer import Bound, Parameter
from queuetune.optimizer.preferences.table import FigureTable, Row
from queuetune.simulator.analysis.evaluation import Verdict, ruled_out_by
from queuetune.simulator.analysis.metric_checks import NO_SHORT_JOBS, NO_TEAMS, teams_to_choose
from queuetune.simulator.analysis.metric_names import (
    AGAINST_TODAY,
    PER_JOB,
    SHORT_WAIT,
    STORED_MEASURES,
    Metric,
)
from queuetune.simulator.analysis.metrics import STORED_TEAMS
from queuetune.simulator.model.names import TODAY

Baselines = Mapping[str, Mapping[str, float]]
"""Each baseline's figures, by its name."""
_OLDER = "an earlier release made the study"
_OTHER_TEAMS = (
    f" Only the {STORED_TEAMS} teams with most jobs are stored. To get another, make its wait an "
    "objective of a new study."
)


class StoredFigures(NamedTuple):
    """A point's evaluations, as plain data."""

    id: int
    evaluation: dict[str, Any]
    holdout: dict[str, Any] | None
    queried: bool = False
    """Whether a query has measured it as closely as it can afford."""


@dataclass(frozen=True)
class Evidence:
    """A study's figures at one moment."""

    has_holdout: bool
    searched: FigureTable = field(default_factory=FigureTable)
    """A point that either part rules out is not `feasible` here."""
    held_out: tuple[int, ...] = ()
    """The points that have a verdict on the held-out jobs. Their figures there choose nothing."""
    front: tuple[int, ...] = ()
    baselines: tuple[BaselinePoint, ...] = ()
    outlooks: Mapping[int, float] = field(default_factory=dict)
    """By id, of the points that the search judged for advice."""
    today: str = TODAY
    """The baseline that a preference means by `today`."""

    def rows(self, ids: object) -> Flags:
        """Which rows of `searched` hold these points."""
        return np.isin(self.searched.ids, np.asarray(ids, np.int64))

    def updated(self, changed: Iterable[StoredFigures]) -> Self:
        searched, held_out = {}, dict.fromkeys(self.held_out)
        outlooks = dict(self.outlooks)
        for id_, early, later, queried in changed:
            feasible = early["verdict"]["feasible"]
            if later:
                feasible = not ruled_out_by(
                    Verdict(**early["verdict"]), Verdict(**later["verdict"])
                )
                held_out[id_] = None
            searched[id_] = Row(early["metrics"], feasible, early["exact"] or queried)
            if "outlook" in early:
                outlooks[id_] = early["outlook"]
        table = self.searched.updated(searched)
        return replace(self, searched=table, held_out=tuple(held_out), outlooks=outlooks)

    def checked(self, metrics: Collection[str]) -> Flags:
        """Which points may be named in an answer: those measured apart from the search."""
        if not self.has_holdout:
            return self.settled(metrics) | self.rows(self.front)
        return self.rows(self.held_out)

    def settled(self, metrics: Collection[str]) -> Flags:
        """Which points no further measurement would rule out, or move on these metrics."""
        settled = self.checked(metrics) if self.has_holdout else np.ones(len(self.searched), bool)
        return settled & self.searched.settled if need_predictions(metrics) else settled

    def stored_metric(self, text: str) -> str:
        """The full name of a metric that the study stores."""
        metric = Metric.parse("_".join(text.split()))
        alias = {"p0": "min", "p100": "max"}.get(metric.measure or "", metric.measure)
        for name in (metric.name, Metric(metric.base, alias).name):
            if name in self.searched.columns:
                return name
        if metric.name in AGAINST_TODAY:
            raise InputError(f"Only `queuetune advise` can bound {metric.name}.")
        stored = [Metric.parse(name) for name in sorted(self.searched.columns)]
        if measures := {each.measure or "" for each in stored if each.base == metric.base}:
            usual = [measure for measure in STORED_MEASURES if measure in measures]
            raise InputError(
                f"This study does not store {metric.name}. Its measures of {metric.base} are "
                f"{', '.join([*usual, *sorted(measures - set(usual))])}. To get another, make it "
                "an objective of a new study."
            )
        bases = sorted({each.base for each in stored}, key=lambda base: (base not in PER_JOB, base))
        teams = [x for x in bases if x != SHORT_WAIT and Metric.parse(x).of_some_jobs]
        if not metric.of_some_jobs:
            why = f". It has {', '.join(base for base in bases if base not in teams)}."
        elif metric.base == SHORT_WAIT:
            why = f": {NO_SHORT_JOBS}, or {_OLDER}."
        elif not teams:
            why = f": {NO_TEAMS}, or {_OLDER}."
        else:
            why = f". {teams_to_choose(metric, teams)}{_OTHER_TEAMS * (len(teams) >= STORED_TEAMS)}"
        raise InputError(f"This study does not store {metric.name}{why}")

    def baseline(self, name: str) -> BaselinePoint:
        return next(each for each in self.baselines if each.name == name)

    def baseline_figures(self, held_out: bool = False) -> Baselines:
        return {x.name: x.holdout if held_out and x.holdout else x.metrics for x in self.baselines}

    def offered(self, metric: str) -> Floats:
        """The values of the front's stable points; failing that, of any. Each once, in order."""
        values = self.searched.column(metric)
        known = ~np.isnan(values)
        on_front = known & self.rows(self.front) & self.searched.feasible
        return np.unique(values[on_front if on_front.any() else known])

    def parameters(self, bounds: Iterable[Bound]) -> tuple[Parameter, ...]:
        """One for each bound that a parameter gave its value."""
        return tuple(
            Parameter(name=x.parameter, metric=x.metric, value=x.value, low=low, high=high)
            for x in bounds
            if x.parameter
            for low, high in [self.offered(x.metric)[[0, -1]]]
        )


def need_predictions(metrics: Iterable[str]) -> bool:
    return any(Metric.parse(name).quantity.needs_predictions for name in metrics)
