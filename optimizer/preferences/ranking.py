"""Puts a query's matches in order, and says which to measure before one is called the best."""

from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference

# A match that promises less than this gain on the goal is not worth a simulation.
NEGLIGIBLE_GAIN = 0.01
# Once this many better matches have missed on the held-out jobs, the next would probably miss too.
# These limits count stored figures, not one query's work, so asking twice gives one answer.
ENOUGH_MISSES = 3


@dataclass(frozen=True)
class Ranking:
    ids: Ints
    """All matches: first those that hold on both parts, and in each group by the goal."""
    best: int | None
    """The first match, if it was checked apart from the search."""
    holds: bool
    """Whether `best` meets the query on every part."""
    unmeasured: int
    """How many matches could be measured more closely."""
    measure_next: int | None
    """A match that could become the best, once it is measured."""


def rank(preference: Preference, evidence: Evidence) -> Ranking:
    """The report's script orders its matches in the same way."""
    table, metrics = evidence.searched, preference.metrics
    rows = np.flatnonzero(table.have(metrics) & preference.combine(preference.tests(table)))
    sign = 1 if preference.goal.direction == "minimize" else -1
    ties = (table.column("queues")[rows], table.column("avg_jct")[rows])
    costs = sign * table.column(preference.goal.metric)
    rows = rows[np.lexsort((*ties, costs[rows]))]
    checked = evidence.checked(metrics)
    ruled_out_costs = costs[rows[~table.feasible[rows] & checked[rows]]]
    rows = rows[table.feasible[rows]]

    ids, costs, checked = table.ids[rows], costs[rows], checked[rows]
    settled, holds = evidence.settled(metrics)[rows], checked
    if evidence.has_holdout:
        also_later = evidence.held_out.ids[preference.on_holdout().matches(evidence.held_out)]
        holds = checked & evidence.rows(also_later)[rows]
    order = np.argsort(
        np.select([holds & settled, holds, settled, checked], [0, 1, 2, 3], 4), kind="stable"
    )
    best = int(order[0]) if checked.any() else None
    if best is not None and not settled[best]:
        pending = ids[best:]
    else:
        pending = ids[_worth_measuring(costs, settled, holds & settled, ruled_out_costs)]
    return Ranking(
        ids=ids[order],
        best=None if best is None else int(ids[best]),
        holds=bool(holds.any()),
        unmeasured=int(np.sum(~settled)),
        measure_next=int(pending[0]) if len(pending) else None,
    )


def _worth_measuring(costs: Floats, settled: Flags, holds: Flags, ruled_out: Floats) -> Flags:
    """Of the matches, given in order of cost. `ruled_out` has the costs of former matches."""
    to_beat = costs[holds][0] if holds.any() else np.inf
    missed = settled & (costs < to_beat)
    if settled.any() and missed.sum() + np.sum(ruled_out < to_beat) >= ENOUGH_MISSES:
        # Stop looking for one that holds. Without one, the best on the searched jobs will do.
        to_beat = -np.inf if holds.any() else costs[missed][0]
    return ~settled & (costs + NEGLIGIBLE_GAIN * np.abs(costs) < to_beat)
