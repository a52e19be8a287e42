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
    """The first match, if it has exact figures for every part."""
    holds: bool
    """Whether `best` meets the query on every part."""
    unmeasured: int
    """How many matches lack exact figures for some part."""
    measure_next: int | None
    """A match that could become the best, once it is measured."""


def rank(preference: Preference, evidence: Evidence) -> Ranking:
    table, held_out = evidence.searched, evidence.held_out
    rows = np.flatnonzero(preference.matches(table))
    sign = 1 if preference.goal.direction == "minimize" else -1
    ties = (table.column("queues")[rows], table.column("avg_jct")[rows])
    costs = sign * table.column(preference.goal.metric)
    rows = rows[np.lexsort((*ties, costs[rows]))]

    complete = evidence.complete()[rows]
    holds = complete
    if evidence.has_holdout:
        also_later = held_out.ids[preference.on_holdout().matches(held_out)]
        holds = complete & evidence.rows(also_later)[rows]
    unstable_later = evidence.rows(held_out.ids[~held_out.feasible])[rows]
    group = np.select([holds, complete & ~unstable_later, complete], [0, 1, 2], 3)
    ids = table.ids[rows]
    ordered = ids[np.argsort(group, kind="stable")]

    pending = ids[_worth_measuring(costs[rows], complete, holds)]
    return Ranking(
        ids=ordered,
        best=int(ordered[0]) if complete.any() else None,
        holds=bool(holds.any()),
        unmeasured=int(np.sum(~complete)),
        measure_next=int(pending[0]) if len(pending) else None,
    )


def _worth_measuring(costs: Floats, complete: Flags, holds: Flags) -> Flags:
    """Of the matches, given in order of cost."""
    to_beat = costs[holds][0] if holds.any() else np.inf
    missed = complete & (costs < to_beat)
    if missed.sum() >= ENOUGH_MISSES:
        # Stop looking for one that holds. Without one, the best on the searched jobs will do.
        to_beat = -np.inf if holds.any() else costs[missed][0]
    return ~complete & (costs + NEGLIGIBLE_GAIN * np.abs(costs) < to_beat)
