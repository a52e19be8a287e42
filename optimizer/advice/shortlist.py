"""Which of a study's points are worth simulating again for a wish."""

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.optimizer.advice.harm import longest_allowed
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.misses import nearest
from queuetune.optimizer.preferences.ranking import matches_in_order

_FEWEST = 6


def shortlist(evidence: Evidence, wish: Wish, count: int) -> list[int]:
    """The best matches, the best outlooks, the simplest, and more cautious ones.

    Where hardly any point matches, the nearest stand in.
    """
    table, preference = evidence.searched, wish.preference
    matches = matches_in_order(preference, table)
    rows = _likeliest(evidence, wish, matches)
    _, simplest = np.unique(table.column("queues")[rows], return_index=True)
    on_front = rows[evidence.rows(evidence.front)[rows]]
    judged = matches[evidence.rows(list(evidence.outlooks))[matches]].tolist()
    judged.sort(key=lambda row: evidence.outlooks[int(table.ids[row])])
    picks = dict.fromkeys([*rows[:1], *judged[: count // 3], *rows[simplest[: count // 4]]])
    for among, spacing, part in (
        (on_front, np.geomspace, 4),
        (rows, np.geomspace, 2),
        (rows, np.linspace, 1),
    ):
        among = among[~np.isin(among, list(picks))]
        if room := min((count - len(picks)) // part, len(among)):
            picks |= dict.fromkeys(among[spacing(1, len(among), room).astype(int) - 1])
    # The few likely ones may all turn out to run just as today does.
    near = (
        nearest(preference, table, preference.eligible(table), count) if preference.bounds else []
    )
    for row in [*matches[:_FEWEST], *near]:
        if len(picks) < max(_FEWEST, count // 3):
            picks[row] = None
    return [int(table.ids[row]) for row in picks]


def _likeliest(evidence: Evidence, wish: Wish, rows: Ints) -> Ints:
    """Those that beat today and did no harm in the search's one replay, if there are any."""
    table, goal = evidence.searched, wish.preference.goal
    today = evidence.baseline(wish.today).metrics
    harmless = np.ones(len(table), np.bool_)
    for metric, most in wish.bounds_on_delay.items():
        harmless &= table.column(metric) <= longest_allowed(today.get(metric, np.inf), most)
    better = goal.sign * (table.column(goal.metric) - today.get(goal.metric, np.nan)) < 0
    if wish.aim:
        better[:] = True
    return next(
        (rows[kept[rows]] for kept in (harmless & better, better) if kept[rows].any()), rows
    )
