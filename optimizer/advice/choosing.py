"""Choosing one point on the searched jobs alone, so that the held-out ones can test it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.optimizer.advice import doubts
from queuetune.optimizer.advice.contest import Baselines, Contest, Contestant
from queuetune.optimizer.advice.harm import harms, longest_allowed
from queuetune.optimizer.advice.judging import Trial
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.simulator.experiments.measuring import EFFORT_PER_SECOND
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator

# Of one core: for all candidates, and for the predictions of each.
_SECONDS, _PREDICTING_SECONDS = 20, 0.3
_FEWEST, _MOST = 6, 48
# What measuring a run costs beside the run itself.
_OVERHEAD_SECONDS_A_JOB = 1.5e-6
_MOST_FINALISTS = 4


@dataclass(frozen=True)
class _Standing:
    cost: float
    harmless: bool
    wins: bool
    evicts: bool


class Choice:
    def __init__(self, searched: Simulator, wish: Wish, evidence: Evidence) -> None:
        self._searched, self._wish, self._evidence = searched, wish, evidence
        self._baselines: Baselines = {each.name: each.metrics for each in evidence.baselines}
        self._contest = Contest(Replicas(searched), wish, self._baselines, _PREDICTING_SECONDS)
        self._sign = wish.preference.goal.sign
        self._trial = cache(self._trial_under)

    def shortlist(self) -> list[int]:
        """As many matches as can be simulated: the best, the simplest, and more cautious ones."""
        table, preference = self._evidence.searched, self._wish.preference
        each = sum(
            run.effort / EFFORT_PER_SECOND + _OVERHEAD_SECONDS_A_JOB * len(run.workload)
            for run in self._contest.today.runs
        )
        count = int(np.clip(_SECONDS / each, _FEWEST, _MOST))
        matches = np.flatnonzero(preference.matches(table))
        costs = self._sign * table.column(preference.goal.metric)
        matches = matches[np.argsort(costs[matches], kind="stable")]
        rows = self._likeliest(table, matches)
        _, simplest = np.unique(table.column("queues")[rows], return_index=True)
        on_front = rows[self._evidence.rows(self._evidence.front)[rows]]
        picks = dict.fromkeys([*rows[:1], *rows[simplest[: count // 4]]])
        for among, spacing, part in ((on_front, np.geomspace, 4), (rows, np.linspace, 1)):
            among = among[~np.isin(among, list(picks))]
            if room := min((count - len(picks)) // part, len(among)):
                picks |= dict.fromkeys(among[spacing(1, len(among), room).astype(int) - 1])
        # The few likely ones may all turn out to run just as today does.
        for row in matches[:_FEWEST]:
            if len(picks) < _FEWEST:
                picks[row] = None
        return [int(table.ids[row]) for row in picks]

    def in_order_of_merit(self, configs: Mapping[int, Config]) -> Iterator[int]:
        """Those that differ from today and meet the preference, the one to recommend first."""
        contest, standings = self._contest, {}
        passing: dict[int, Contestant] = {}
        for id_, config in configs.items():
            entry = contest.enter(config)
            pairs = zip(entry.runs, contest.today.runs, strict=True)
            if contest.meets(entry.figures) and any((a.finish != b.finish).any() for a, b in pairs):
                standings[id_] = standing = self._standing(entry)
                if standing.harmless and standing.wins:
                    passing[id_] = entry
        ranked = sorted(standings, key=lambda id_: self._merit(standings[id_]))
        finalists = self._simplest_first(
            [id_ for id_ in ranked if id_ in passing], passing, configs
        )
        robust = []
        for id_ in finalists[:_MOST_FINALISTS]:
            if self._withstands_doubt(configs[id_], standings[id_].evicts):
                robust.append(id_)
                yield id_
        yield from (id_ for id_ in dict.fromkeys([*finalists, *ranked]) if id_ not in robust)

    def _likeliest(self, table: FigureTable, rows: Ints) -> Ints:
        """Those that beat today and did no harm in the search's one replay, if there are any."""
        today, goal = self._baselines[self._wish.today], self._wish.preference.goal.metric
        harmless = np.ones(len(table), np.bool_)
        for metric, most in self._wish.harm_bounds.items():
            harmless &= table.column(metric) <= longest_allowed(today.get(metric, np.inf), most)
        better = self._sign * table.column(goal) < self._sign * today.get(goal, np.nan)
        if self._wish.aim:
            better[:] = True
        return next(
            (rows[kept[rows]] for kept in (harmless & better, better) if kept[rows].any()), rows
        )

    def _standing(self, entry: Contestant) -> _Standing:
        contest, gain = self._contest, self._contest.gain(entry)
        return _Standing(
            cost=self._sign * entry.figures[self._wish.preference.goal.metric],
            harmless=not harms(contest, entry),
            wins=contest.beyond_noise(gain) and contest.matters(gain) and contest.serves_aim(entry),
            evicts=entry.evicts,
        )

    @staticmethod
    def _merit(standing: _Standing) -> tuple[bool, bool, float]:
        return not standing.wins, not standing.harmless, standing.cost

    def _simplest_first(
        self, ids: list[int], entries: Mapping[int, Contestant], configs: Mapping[int, Config]
    ) -> list[int]:
        """A bound that is only just met seldom holds next month, so the others go first."""
        contest = self._contest
        best = [id_ for id_ in ids if contest.surely_meets(entries[id_])] or ids
        equal = [
            id_ for id_ in best if _equal_within_noise(contest, entries[best[0]], entries[id_])
        ]
        equal.sort(key=lambda id_: len(configs[id_].queues))
        return list(dict.fromkeys([*equal, *best, *ids]))

    def _withstands_doubt(self, config: Config, evicts: bool) -> bool:
        settings = self._searched.settings
        others = [doubt.settings for doubt in doubts.flattering_assumptions(settings, evicts)]
        trials = map(self._trial, [*others, *doubts.near_fits(settings)])
        return all(trial.hear(config).passed for trial in trials)

    def _trial_under(self, settings: Settings) -> Trial:
        return Trial([self._searched], self._wish, self._baselines, _PREDICTING_SECONDS, settings)


def _equal_within_noise(contest: Contest, leader: Contestant, other: Contestant) -> bool:
    return not contest.beyond_noise(contest.gain(leader, over=other))
