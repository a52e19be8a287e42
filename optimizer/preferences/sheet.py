"""What it takes to answer a preference wherever its sliders stand, for a page that has no server.

A sheet gives the points that are best at some setting, in the chooser's order and with their
figures. The answer is the first point that meets the bounds.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.optimizer.preferences.answer import Bound
from queuetune.optimizer.preferences.evidence import Evidence, need_predictions
from queuetune.optimizer.preferences.preference import Preference, echo, meets
from queuetune.optimizer.preferences.ranking import in_order
from queuetune.simulator.analysis.metric_names import Metric

_UNSETTLED = (
    "This report could not afford to measure every likely point closely, so the study's page "
    "may name another."
)


@dataclass(frozen=True)
class Sheet:
    """A query measures a point only if the search's figures put it first, and names it only if
    the new ones agree. So here each point counts with the worse of the two.
    """

    asked: Preference
    """Its own bounds are followed by one for each slider that may add one."""
    read: Preference
    """The same, or the same on schederr."""
    stored: Evidence
    """Before anything was measured."""

    def in_doubt(self, evidence: Evidence, closely: bool, loosened: bool = False) -> list[int]:
        """The ids of points that lead at some setting, but lack a verdict or close figures."""
        rows = self._leaders(evidence, self._eligible(evidence), loosened)
        settled = evidence.settled(self.read.metrics if closely else ())
        return list(map(int, evidence.searched.ids[rows[~settled[rows]]]))

    def named(self, evidence: Evidence) -> list[int]:
        """In order, the ids of the checked points that lead, or that the search checked."""
        checked = self._eligible(evidence) & evidence.checked(self.read.metrics)
        kept = evidence.rows([*evidence.front, *self.stored.held_out])
        kept[self._leaders(evidence, checked, loosened=True)] = True
        return list(map(int, evidence.searched.ids[self._in_order(evidence, kept & checked)]))

    def data(self, evidence: Evidence, terms: Sequence[str]) -> dict[str, Any]:
        """What static/study/sheets.js reads. `terms` are the texts of the preference's bounds."""
        ids, before = self.named(evidence), self.stored.searched
        rows = np.searchsorted(evidence.searched.ids, ids)
        pairs = list(zip(self.asked.bounds, self.read.bounds, strict=True))
        later = self.read.against(evidence.baseline_figures(held_out=True)).bounds

        def figures(column: Floats) -> list[float | None]:
            return [None if np.isnan(x) else x for x in column[rows].tolist()]

        return {
            "points": ids,
            "checked": self.stored.checked(())[rows].tolist(),
            "exact": before.settled[rows].tolist(),
            "figures": {
                name: {
                    "stored": figures(before.column(name)),
                    "measured": figures(evidence.searched.column(name)),
                    "predicted": need_predictions([name]),
                }
                for name in sorted(self.read.metrics)
            },
            "goal": self.read.goal.model_dump(),
            "clause": None if _is_rewritten(self.asked) else asdict(self.asked.clause),
            "read_as": {asked.metric: read.metric for asked, read in pairs},
            "sliders": [x.metric + x.op[0] for x in self.asked.bounds if self._moves(x)],
            "fixed": [x for at, x in enumerate(terms) if not self._moves(self.asked.bounds[at])],
            "relative": {
                terms[at]: {
                    "value": self.read.bounds[at].value,
                    "later": later[at].value,
                    "text": echo(self.read.bounds[at]),
                }
                for at in self.read.multiples
            },
            "errors": _errors(self.asked, self.stored),
            "notices": [_UNSETTLED] if self.in_doubt(evidence, closely=True) else [],
        }

    def _moves(self, bound: Bound) -> bool:
        if _is_rewritten(self.asked):
            return bound.op[0] == _slider_on(bound.metric).op[0]
        return bound.parameter is not None

    def _eligible(self, evidence: Evidence) -> Flags:
        needed = [self.read.goal.metric] if _is_rewritten(self.asked) else self.read.metrics
        return evidence.searched.feasible & self.stored.searched.have(needed)

    def _in_order(self, evidence: Evidence, among: Flags) -> Ints:
        goal, table = self.read.goal, evidence.searched
        costs = (goal.sign * each.column(goal.metric) for each in (table, self.stored.searched))
        columns = {**table.columns, goal.metric: goal.sign * np.maximum(*costs)}
        return in_order(goal, replace(table, columns=columns), among)

    def _leaders(self, evidence: Evidence, among: Flags, loosened: bool) -> Ints:
        """Rows of the points that meet some bound which each point before them misses.

        `loosened` lets the bounds with no slider move too, as an answer with no match suggests.
        """
        tables, costs, may_meet = (self.stored.searched, evidence.searched), [], []
        for bound in self.read.bounds:
            met = np.logical_and(*(meets(bound, table) for table in tables))
            moves = loosened or self._moves(bound)
            may_meet.append(met | moves)
            if not moves:
                costs.append(np.where(met, 0.0, 1.0))
                continue
            for sign in {"<": [1], ">": [-1]}.get(bound.op[0], [1, -1]):
                worse = np.maximum(*(sign * table.column(bound.metric) for table in tables))
                costs.append(np.nan_to_num(worse, nan=np.inf))
        by_point = np.reshape(costs, (-1, len(among))).T
        rows, leaders = self._in_order(evidence, among & self.read.combine(may_meet)), []
        while len(rows):
            leaders.append(rows[0])
            rows = rows[(by_point[rows] < by_point[rows[0]]).any(axis=1)]
        return np.array(leaders, np.int64)


def sheets_of(preference: Preference, evidence: Evidence, objectives: Sequence[str]) -> list[Sheet]:
    """As it was asked; and on schederr, if wrong estimates may leave it no match."""
    if _is_rewritten(preference):
        names = dict.fromkeys([*objectives, *(bound.metric for bound in preference.bounds)])
        preference = replace(preference, bounds=(*preference.bounds, *map(_slider_on, names)))
    readings = [preference]
    if _errors(preference, evidence):
        readings.append(preference.on_schederr(evidence))
    return [Sheet(preference, read, evidence) for read in readings]


def _is_rewritten(preference: Preference) -> bool:
    """Whether sliders rewrite its bounds. Otherwise they move only its parameters."""
    return preference.all_required and not preference.parameters


def _slider_on(metric: str) -> Bound:
    higher = Metric.parse(metric).quantity.higher_is_better
    return Bound(metric=metric, op=">=" if higher else "<=", value=0)


def _errors(preference: Preference, evidence: Evidence) -> dict[str, dict[str, float]]:
    """For each bounded prederr: how low it goes, and below what the estimates share the blame."""
    table, found = evidence.searched, {}
    for name in sorted({bound.metric for bound in preference.bounds if bound.op[0] == "<"}):
        if Metric.parse(name).base == "prederr":
            among = table.feasible & table.have([name])
            twin = name.replace("prederr", "schederr")
            prederr, schederr = table.column(name)[among], table.column(twin)[among]
            if len(blurred := prederr[schederr < prederr]):
                found[name] = {"lowest": float(prederr.min()), "blurred": float(blurred.max())}
    return found
