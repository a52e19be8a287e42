"""A preference's answers at every stop of its sliders, as data for a page that has no server.

There are too many combinations of stops to list. So a sheet gives the points in the chooser's
order, and how far each is from each stop. The answer is the first point that misses by nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Ints
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences.answer import Bound
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.misses import miss
from queuetune.optimizer.preferences.notices import blurred_by_estimates
from queuetune.optimizer.preferences.preference import Preference, echo, meets
from queuetune.optimizer.preferences.ranking import in_order
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.optimizer.preferences.writing import rounded
from queuetune.simulator.analysis.metric_names import Metric

_MOST_STOPS = 100
_MISS_STEPS, _UNMEASURED = 1000, 99
_BLAME = "With these run-time estimates no point matches. Choose the queues by schederr."
_UNSETTLED = (
    "This report could not afford to measure every likely point closely, so `queuetune query` "
    "may name another."
)


@dataclass(frozen=True)
class Sheet:
    """A query measures a point only if the search's figures put it first, and names it only if
    the new ones agree. So here each point counts with the worse of the two.
    """

    asked: Preference
    """Its own bounds are followed by one for each stop."""
    read: Preference
    """The same, or the same on schederr."""
    stored: Evidence
    """Before anything was measured."""

    def in_doubt(self, evidence: Evidence, closely: bool) -> list[int]:
        """The ids of points that lead at some stops, but lack a verdict or close figures."""
        rows = self._leaders(evidence, self._eligible(evidence))
        settled = evidence.settled(self.read.metrics if closely else ())
        return list(map(int, evidence.searched.ids[rows[~settled[rows]]]))

    def named(self, evidence: Evidence) -> list[int]:
        """The ids of the checked points that lead at some stops, and of the front, in order."""
        checked = self._eligible(evidence) & evidence.checked(self.read.metrics)
        kept = evidence.rows(evidence.front)
        kept[self._leaders(evidence, checked)] = True
        return list(map(int, evidence.searched.ids[self._in_order(evidence, kept & checked)]))

    def data(self, evidence: Evidence, points: Mapping[int, Point]) -> dict[str, Any]:
        """What static/study/sheets.js reads. `points` must have all that are `named`."""
        ids, tables = self.named(evidence), (self.stored.searched, evidence.searched)
        rows = np.searchsorted(evidence.searched.ids, ids)
        later = FigureTable.of({at: points[id_].holdout or {} for at, id_ in enumerate(ids)})
        on_holdout = self.read.against(evidence.baseline_figures(held_out=True))

        def stop(asked: Bound, read: Bound, held_out: Bound) -> dict[str, Any]:
            misses = np.maximum(*(miss(read, table)[rows] for table in tables))
            holds = np.where(meets(held_out, later), "+", "-")
            return {
                "asked": asked.model_dump(exclude_none=True),
                "read": read.model_dump(exclude_none=True),
                "text": echo(read),
                "misses": np.ceil(_MISS_STEPS * np.nan_to_num(misses, nan=_UNMEASURED))
                .astype(int)
                .tolist(),
                "holds": "".join(np.where(later.have([read.metric]), holds, "?")),
            }

        return {
            "points": ids,
            "goal": self.read.goal.model_dump(),
            "clause": None if _is_rewritten(self.asked) else asdict(self.asked.clause),
            "stops": list(map(stop, self.asked.bounds, self.read.bounds, on_holdout.bounds)),
            "blame": None if self.read is self.asked else _BLAME,
            "notices": [_UNSETTLED] if self.in_doubt(evidence, closely=True) else [],
        }

    def _eligible(self, evidence: Evidence) -> Flags:
        needed = [self.read.goal.metric] if _is_rewritten(self.asked) else self.read.metrics
        return evidence.searched.feasible & self.stored.searched.have(needed)

    def _in_order(self, evidence: Evidence, among: Flags) -> Ints:
        goal, table = self.read.goal, evidence.searched
        costs = (goal.sign * each.column(goal.metric) for each in (table, self.stored.searched))
        columns = {**table.columns, goal.metric: goal.sign * np.maximum(*costs)}
        return in_order(goal, replace(table, columns=columns), among)

    def _leaders(self, evidence: Evidence, among: Flags) -> Ints:
        """Rows of the points that meet some stop which each point before them misses."""
        before, now = self.read.tests(self.stored.searched), self.read.tests(evidence.searched)
        met = np.logical_and(before, now).reshape(-1, len(among))
        if not _is_rewritten(self.asked):
            sliders = np.array([f"{x.metric} {x.op} {x.parameter}" for x in self.asked.bounds])
            among = among & self.read.combine([met[sliders == x].any(axis=0) for x in sliders])
        rows, bits, leaders = self._in_order(evidence, among), np.packbits(met, axis=0).T, []
        while len(rows):
            leaders.append(rows[0])
            rows = rows[(bits[rows] & ~bits[rows[0]]).any(axis=1)]
        return np.array(leaders, np.int64)


def sheets_of(preference: Preference, evidence: Evidence, objectives: Sequence[str]) -> list[Sheet]:
    """As it was asked; and on schederr, if wrong estimates may leave it no match."""
    sliders = [bound for bound in preference.bounds if bound.parameter]
    if _is_rewritten(preference):
        for name in dict.fromkeys([*objectives, *(bound.metric for bound in preference.bounds)]):
            higher = Metric.parse(name).quantity.higher_is_better
            sliders.append(Bound(metric=name, op=">=" if higher else "<=", value=0))
    # A parameter that bounds two metrics has one value on both.
    values = {x.parameter or x.metric: _stops(x, evidence) for x in sliders}
    stops = [
        slider.replace(value=value, relative=None)
        for slider in sliders
        for value in values[slider.parameter or slider.metric]
    ]
    asked, table = replace(preference, bounds=(*preference.bounds, *stops)), evidence.searched
    readings = [asked]
    if blurred_by_estimates(asked, table, table.feasible):
        readings.append(asked.on_schederr(evidence))
    return [Sheet(asked, read, evidence) for read in readings]


def _is_rewritten(preference: Preference) -> bool:
    """Whether sliders rewrite its bounds. Otherwise they move only its parameters."""
    return preference.all_required and not preference.parameters


def _stops(slider: Bound, evidence: Evidence) -> list[float]:
    """The front's values, each rounded so that its point still meets it."""
    values = evidence.offered(slider.metric).tolist()
    if slider.op not in ("=", "!="):
        values = sorted({rounded(slider.metric, x, up="<" in slider.op) for x in values})
    spread = np.linspace(0, len(values) - 1, min(len(values), _MOST_STOPS))
    return [values[round(at)] for at in spread]
