"""Choosing one point on the searched jobs alone, so that the held-out ones can test it."""

from collections.abc import Mapping

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference
from queuetune.simulator.experiments.measuring import EFFORT_PER_SECOND
from queuetune.simulator.model.config import Config

_SECONDS = 10
_FEWEST, _MOST = 4, 64
# What measuring a run costs beside the run itself.
_OVERHEAD_SECONDS = 0.02


def shortlist(preference: Preference, evidence: Evidence, contest: Contest) -> list[int]:
    """As many matches as can be simulated: the best, the simplest, and ever more cautious ones."""
    table = evidence.searched
    each = 2 * contest.today.run.effort / EFFORT_PER_SECOND + _OVERHEAD_SECONDS
    count = int(np.clip(_SECONDS / each, _FEWEST, _MOST))
    rows = np.flatnonzero(preference.matches(table))
    sign = 1 if preference.goal.direction == "minimize" else -1
    rows = rows[np.argsort(sign * table.column(preference.goal.metric)[rows], kind="stable")]
    _, simplest = np.unique(table.column("queues")[rows], return_index=True)
    on_front = rows[evidence.rows(evidence.front)[rows]]
    picks = [*rows[:1], *rows[simplest[: count // 2]]]
    for among in (on_front, rows):
        room = min((count - len(picks)) * 2 // 3 + 1, len(among))
        picks += list(among[np.geomspace(1, len(among), room).astype(int) - 1]) if room > 0 else []
    return [int(table.ids[row]) for row in dict.fromkeys(picks)]


def in_order_of_merit(contest: Contest, configs: Mapping[int, Config]) -> list[int]:
    """Those that are stable and meet the preference, the one to recommend first."""
    entries = dict(zip(configs, on_all_cores(contest.enter, configs.values()), strict=True))
    goal = contest.wish.preference.goal
    sign = 1 if goal.direction == "minimize" else -1
    fit = [
        id_
        for id_, entry in entries.items()
        if entry.evaluation.verdict.feasible
        and contest.meets(entry)
        and not np.array_equal(entry.run.finish, contest.today.run.finish)
    ]
    fit.sort(key=lambda id_: sign * entries[id_].evaluation.metrics[goal.metric])
    winners = {id_ for id_ in fit if _beats_today(contest, entries[id_])}
    safe = [id_ for id_ in fit if id_ in winners and contest.surely_meets(entries[id_])]
    best = safe or [id_ for id_ in fit if id_ in winners] or fit
    equal = [id_ for id_ in best if _equal_within_noise(contest, entries[best[0]], entries[id_])]
    equal.sort(key=lambda id_: len(configs[id_].queues))
    return list(dict.fromkeys([*equal, *best, *fit]))


def _beats_today(contest: Contest, entry: Contestant) -> bool:
    gain = contest.gain(entry)
    return contest.beyond_noise(gain) and contest.matters(gain)


def _equal_within_noise(contest: Contest, leader: Contestant, other: Contestant) -> bool:
    return not contest.beyond_noise(contest.gain(leader, over=other))
