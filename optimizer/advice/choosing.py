"""Choosing one point on the searched jobs alone, so that the held-out ones can test it."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.optimizer.advice import doubts
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.advice.harm import longest_allowed
from queuetune.optimizer.advice.judging import Hearing, contests_on
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.ranking import matches_in_order
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.simulator.experiments import budgets
from queuetune.simulator.model.config import Config
from queuetune.simulator.simulator import Simulator

_FEWEST, _MOST = 6, 48
_MOST_FINALISTS = 4


class Choice:
    def __init__(self, searched: Simulator, wish: Wish, evidence: Evidence) -> None:
        self._searched, self._wish, self._evidence = searched, wish, evidence
        self._baselines = evidence.baseline_figures()
        self._contest = Contest(searched, wish, self._baselines, budgets.QUICK)
        self._under = cache(partial(contests_on, [searched], wish, self._baselines, budgets.QUICK))

    def shortlist(self) -> list[int]:
        """As many matches as can be simulated: the best, the simplest, and more cautious ones."""
        table, preference = self._evidence.searched, self._wish.preference
        overhead = budgets.measuring_overhead(len(self._searched.workload))
        each = sum(run.effort + overhead for run in self._contest.today.runs)
        count = int(np.clip(budgets.LONGEST / each, _FEWEST, _MOST))
        matches = matches_in_order(preference, table)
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
        contest, figures, faults = self._contest, {}, {}
        passing: dict[int, Contestant] = {}
        for id_, config in configs.items():
            hearing = Hearing([contest], config)
            (entry,) = hearing.entries
            pairs = zip(entry.runs, contest.today.runs, strict=True)
            differs = any((ours.finish != todays.finish).any() for ours, todays in pairs)
            if differs and contest.preference.met_by(entry.figures):
                figures[id_], failed = entry.figures, {each.name for each in hearing.failed}
                faults[id_] = (bool(failed - {"harm"}) or not hearing.gain, "harm" in failed)
                if not failed:
                    passing[id_] = entry
        table = FigureTable.of(figures)
        by_goal = table.ids[matches_in_order(contest.preference, table)].tolist()
        ranked = sorted(by_goal, key=faults.__getitem__)
        finalists = self._simplest_first({x: passing[x] for x in ranked if x in passing}, configs)
        robust = []
        for id_ in finalists[:_MOST_FINALISTS]:
            if self._withstands_doubt(configs[id_], passing[id_].evicts):
                robust.append(id_)
                yield id_
        yield from (id_ for id_ in dict.fromkeys([*finalists, *ranked]) if id_ not in robust)

    def _likeliest(self, table: FigureTable, rows: Ints) -> Ints:
        """Those that beat today and did no harm in the search's one replay, if there are any."""
        today, goal = self._baselines[self._wish.today], self._wish.preference.goal
        harmless = np.ones(len(table), np.bool_)
        for metric, most in self._wish.harm_bounds.items():
            harmless &= table.column(metric) <= longest_allowed(today.get(metric, np.inf), most)
        better = goal.sign * (table.column(goal.metric) - today.get(goal.metric, np.nan)) < 0
        if self._wish.aim:
            better[:] = True
        return next(
            (rows[kept[rows]] for kept in (harmless & better, better) if kept[rows].any()), rows
        )

    def _simplest_first(
        self, entries: Mapping[int, Contestant], configs: Mapping[int, Config]
    ) -> list[int]:
        """A bound that is only just met seldom holds next month, so the others go first."""
        contest = self._contest
        best = [id_ for id_ in entries if contest.surely_meets(entries[id_])] or list(entries)
        equal = [x for x in best if _equal_within_noise(contest, entries[best[0]], entries[x])]
        equal.sort(key=lambda id_: len(configs[id_].queues))
        return list(dict.fromkeys([*equal, *best, *entries]))

    def _withstands_doubt(self, config: Config, evicts: bool) -> bool:
        settings = self._searched.settings
        others = [doubt.settings for doubt in doubts.flattering_assumptions(settings, evicts)]
        models = map(self._under, [*others, *doubts.near_fits(settings)])
        return not any(Hearing(contests, config).failed for contests in models)


def _equal_within_noise(contest: Contest, leader: Contestant, other: Contestant) -> bool:
    return not contest.beyond_noise(contest.gain(leader, over=other))
