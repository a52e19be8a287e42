"""The one chooser: queries, advice and reports put points in order here, on the searched jobs.

The held-out jobs can only rule a point out. If they also chose, they would flatter the winner.
"""

from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Flags, Ints
from queuetune.optimizer.preferences.answer import Goal
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.table import FigureTable


@dataclass(frozen=True)
class Ranking:
    ids: Ints
    """All matches: `best`, and then the others by the goal."""
    best: int | None
    """The best of the matches that were checked apart from the search."""
    measure_next: int | None
    """The match that leads on the goal, if its figures are not settled."""


def in_order(goal: Goal, table: FigureTable, among: Flags) -> Ints:
    """Rows, the best first. Ties go to the lower avg_jct, then to fewer queues."""
    rows = np.flatnonzero(among)
    keys = (table.column("queues"), table.column("avg_jct"), goal.sign * table.column(goal.metric))
    return rows[np.lexsort([key[rows] for key in keys])]


def matches_in_order(preference: Preference, table: FigureTable) -> Ints:
    return in_order(preference.goal, table, preference.matches(table))


def rank(preference: Preference, evidence: Evidence) -> Ranking:
    table, metrics = evidence.searched, preference.metrics
    rows = matches_in_order(preference, table)
    ids = table.ids[rows]
    best = ids[evidence.checked(metrics)[rows]][:1]
    return Ranking(
        ids=np.append(best, ids[~np.isin(ids, best)]),
        best=int(best[0]) if len(best) else None,
        measure_next=int(ids[0]) if len(ids) and not evidence.settled(metrics)[rows[0]] else None,
    )
