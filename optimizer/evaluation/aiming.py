"""Evaluating for the advice: candidates race over replicas, and the best becomes a point."""

import threading
import time
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from queuetune.optimizer.advice.outlook import Outlook
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.evaluation.screening import Screen, Screened
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.experiments.replicas import REPLICAS, Replicas
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

_MAY_YET_WIN = 0.03
# Advice has replicas of its own, on which what was lucky here is not.
_SEEDS = range(REPLICAS, REPLICAS + 3)


class _Course:
    def __init__(self, simulator: Simulator, wish: Wish) -> None:
        self.wish, self._replicas = wish, Replicas(simulator, _SEEDS).simulators
        first, *others = self.runs(wish.today, slice(None))
        today = [first, simulator.run(wish.today, False), *others]
        self.outlook = Outlook(today, wish, simulator.settings.cluster)

    def runs(self, policy: Config | str, which: slice) -> list[Run]:
        return [replica.run(policy, False) for replica in self._replicas[which]]


_courses: WeakKeyDictionary[Simulator, _Course] = WeakKeyDictionary()
_lock = threading.Lock()


def _course(simulator: Simulator, wish: Wish) -> _Course:
    with _lock:
        if simulator not in _courses or _courses[simulator].wish != wish:
            _courses[simulator] = _Course(simulator, wish)
        return _courses[simulator]


@dataclass(frozen=True, eq=False)
class Aim:
    """All run on one replica, the winner on the history itself, and a contender on the rest."""

    screen: Screen
    """It has the candidates, and evaluates the winner."""
    wish: Wish
    to_beat: float
    """The outlook with which a point would be bred from."""

    def __call__(self, split: Split) -> Screened:
        simulator = split.search
        course, began = _course(simulator, self.wish), time.monotonic()
        heat: dict[Config, list[Run]] = {}
        effort = 0
        for config in self.screen.candidates:
            heat[config] = course.runs(config, slice(1))
            effort += heat[config][0].effort
            if effort > 2 * self.screen.most_effort:
                break
        config = min(heat, key=lambda each: course.outlook.of(each, heat[each]).score)
        made, own = self.screen.evaluate(simulator, heat[config][0])
        runs, known = [*heat[config], own], made.evaluation.metrics
        score = course.outlook.of(config, runs, known).score
        if score < self.to_beat + _MAY_YET_WIN:
            runs += course.runs(config, slice(1, None))
            score = course.outlook.of(config, runs, known).score
        return replace(
            made,
            evaluation=made.evaluation.replace(outlook=score),
            effort=made.effort + effort + sum(run.effort for run in runs[2:]),
            seconds=time.monotonic() - began,
        )
