"""Puts a query's matches in order, by their figures on the searched jobs alone.

The held-out jobs can only rule a point out. If they also chose, they would flatter the winner.
"""

from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference


@dataclass(frozen=True)
class Ranking:
    ids: Ints
    """All matches: `best`, and then the others by the goal."""
    best: int | None
    """The best of the matches that were checked apart from the search."""
    measure_next: int | None
    """The match that leads on the goal, if its figures are not settled."""


def rank(preference: Preference, evidence: Evidence) -> Ranking:
    """The report's script orders its matches in the same way."""
    table, metrics = evidence.searched, preference.metrics
    rows = np.flatnonzero(preference.matches(table))
    costs = preference.goal.sign * table.column(preference.goal.metric)
    ties = (table.column("queues")[rows], table.column("avg_jct")[rows])
    rows = rows[np.lexsort((*ties, costs[rows]))]
    ids = table.ids[rows]
    best = ids[evidence.checked(metrics)[rows]][:1]
    return Ranking(
        ids=np.append(best, ids[~np.isin(ids, best)]),
        best=int(best[0]) if len(best) else None,
        measure_next=int(ids[0]) if len(ids) and not evidence.settled(metrics)[rows[0]] else None,
    )
