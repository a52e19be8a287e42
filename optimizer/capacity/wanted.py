"""The bounds that nodes are to meet."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from queuetune.base.errors import InputError
from queuetune.optimizer.front import BaselinePoint
from queuetune.optimizer.preferences.answer import Bound, UnboundParameterError
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.parsing import parse_preference
from queuetune.optimizer.preferences.preference import Preference, echo
from queuetune.optimizer.preferences.request import RELATIONS, Compare, Condition, Not, Query
from queuetune.optimizer.preferences.resolving import NoSuchBaselineError, resolve
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY, Metric
from queuetune.simulator.experiments.capacity import HALF_THE_WAIT
from queuetune.simulator.model.names import TODAY

_FALL_WITH_NODES = ("utilization", "effective_load")


class Wanted:
    """A preference, which is checked at once and gets its values from `against`."""

    def __init__(self, text: str, today: str = TODAY) -> None:
        self._names = (TODAY, today)
        query = Query.parse({"query": text})
        condition, goal = parse_preference(text)
        if condition is None or goal:
            raise InputError(
                f'Give bounds for nodes to meet, and no goal, as in "{HALF_THE_WAIT}".'
            )
        self.metrics = list(dict.fromkeys(_metrics_in(condition)))
        if against_today := [name for name in self.metrics if name in AGAINST_TODAY]:
            raise InputError(f"Only `queuetune advise` can bound {against_today[0]}.")
        figures, stable = dict.fromkeys(["avg_jct", *self.metrics], 1.0), Verdict(state="stable")
        baselines = tuple(
            BaselinePoint(name=x, metrics=figures, verdict=stable) for x in self._names
        )
        try:
            evidence = Evidence(False, FigureTable.of({0: figures}), baselines=baselines)
            self.preference: Preference = resolve(query, evidence)
        except (UnboundParameterError, NoSuchBaselineError):
            raise InputError(
                "A bound on nodes is a number, a time or a multiple of today's figure, as in "
                f'"p90_wait <= 4h" or "{HALF_THE_WAIT}".'
            ) from None

    def against(self, todays: Mapping[str, float]) -> None:
        if lacking := [name for name in self.metrics if math.isnan(todays[name])]:
            raise InputError(f"{lacking[0]} cannot be measured on today's cluster. Bound another.")
        self.preference = self.preference.against(dict.fromkeys(self._names, todays))

    @property
    def bounds(self) -> tuple[Bound, ...]:
        return self.preference.bounds

    @property
    def reading(self) -> str:
        return self.preference.written(list(map(echo, self.bounds))).partition(" minimize ")[0]

    def met_by(self, figures: Mapping[str, float]) -> bool:
        return self._combined([holds(bound, figures[bound.metric]) for bound in self.bounds])

    def enough(self, values: list[float]) -> bool:
        """By a value for each bound. Those that more nodes can only break count as met."""
        pairs = zip(self.bounds, values, strict=True)
        return self._combined([holds(x, value) or not nodes_help(x) for x, value in pairs])

    def shortfall(self, figures: Mapping[str, float]) -> float:
        """How far the figures are from the bounds, as a logarithm. Below 0 they meet them."""
        gaps = [
            worse(x) * (math.log(max(figures[x.metric], 1e-9)) - math.log(max(x.value, 1e-9)))
            for x in self.bounds
        ]
        return self.preference.clause.fold(gaps, max, min)

    def _combined(self, tests: list[bool]) -> bool:
        return bool(self.preference.combine([np.array([test]) for test in tests])[0])


def holds(bound: Bound, value: float) -> bool:
    return bool(RELATIONS[bound.op].holds(value, bound.value))


def worse(bound: Bound) -> int:
    """1 if a higher figure is further from meeting the bound, and else -1."""
    return -1 if bound.op in (">", ">=") else 1


def nodes_help(bound: Bound) -> bool:
    falls = Metric.parse(bound.metric).quantity.sign > 0 or bound.metric in _FALL_WITH_NODES
    return falls == (worse(bound) > 0)


def _metrics_in(condition: Condition) -> Iterator[str]:
    if isinstance(condition, Compare):
        yield Metric.parse("_".join(condition.metric.split())).measured().name
        return
    for part in [condition.condition] if isinstance(condition, Not) else condition.conditions:
        yield from _metrics_in(part)
