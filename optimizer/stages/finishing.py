"""The final measurement: the front again, exactly where that is affordable, and held out."""

import time
from concurrent.futures import Future, wait

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.optimizer.evaluation.budget import finishing_effort
from queuetune.optimizer.evaluation.tasks import Measure, Measured
from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import judges_estimates
from queuetune.optimizer.pareto import representatives
from queuetune.optimizer.parts import size_of
from queuetune.optimizer.stages.stage import Stage
from queuetune.simulator.experiments.budgets import CORE_SECOND, measuring_overhead

MOST_POINTS = 100
_FEWEST_POINTS = 12
"""Rather than show fewer points than this, sample their predictions."""
_ROUNDS = 4
_FIRST_ROUND_SHARE = 0.85
_COST_WITH_ESTIMATES = 3
"""Of both kinds of prediction, over that of those on true run times alone."""


class Finishing(Stage):
    """It goes in rounds, since an exact figure may bring another point onto the front."""

    def __post_init__(self) -> None:
        on_truth = self._split.search.settings.predict_on == "exact"
        self._adds_prederr = not (on_truth or judges_estimates(self._archive.objectives))
        self._overhead = measuring_overhead(len(self._split.search.workload))
        self._running: list[Future[Measured]] = []

    @property
    def done(self) -> bool:
        return self._state.rounds >= _ROUNDS and not self._state.to_measure

    def front(self) -> list[int]:
        """The front to show: in the end, of the points that were measured again."""
        archive = self._archive
        front = archive.front_of_first(len(archive))
        if self.done:
            front = archive.front(np.array(self._final_points(), dtype=np.int64))
        return list(map(int, front[np.sort(self._thinned(front, MOST_POINTS))]))

    def seconds_needed(self) -> float:
        points = min(len(self._archive.front_of_first(len(self._archive))), MOST_POINTS) + 1
        needed = min(points * self._exact_effort() / _FIRST_ROUND_SHARE, self._effort_left())
        needed = max(needed, min(points, _FEWEST_POINTS) * self._least_effort())
        return self._seconds(needed) / min(self._evaluator.workers, points)

    def advance(self, until: float, deadline: float) -> list[FoundPoint]:
        """Take in measurements, in order, until the round ends or the clock reaches `until`."""
        state, points = self._state, []
        if not state.to_measure:
            self._plan_round()
        if not self._running:
            tasks = [self._task(number) for number in state.to_measure]
            self._running = self._evaluator.submit(self._split, tasks)
        each = max(min(self._exact_effort(), state.effort_each), self._least_effort())
        last_start = deadline - self._seconds(each)
        if time.monotonic() < last_start:
            until = min(until, last_start)
        while self._running and wait(self._running[:1], until - time.monotonic()).done:
            points.append(self._take(state.to_measure.pop(0), self._running.pop(0).result()))
        if self._running and time.monotonic() >= last_start:
            self._cut_short(await_started=time.monotonic() < deadline)
        return points

    def _thinned(self, front: Ints, count: int, chosen: list[int] | None = None) -> Ints:
        """Rows of the front. Those that best beat FIFO, FCFS or EASY are always among them."""
        archive, rows = self._archive, dict.fromkeys(chosen or [])
        costs = archive.costs[front]
        for number in self._one_queue_points() if len(front) else []:
            rows[int((costs - archive.costs[number]).max(axis=1).argmin())] = None
        return np.append(np.array(list(rows), np.int64), representatives(costs, count, list(rows)))

    def _one_queue_points(self) -> list[int]:
        return [n for n, config in enumerate(self._archive.configs[:2]) if not size_of(config)]

    def _plan_round(self) -> None:
        archive, state = self._archive, self._state
        front = archive.front_of_first(len(archive))
        if state.rounds:
            have = np.flatnonzero(np.isin(front, state.measured)).tolist()
            affordable = int(self._effort_left() / min(self._exact_effort(), state.effort_each))
            rows = self._thinned(front, min(len(have) + affordable, MOST_POINTS), have)
        else:
            effort = self._effort_left() * _FIRST_ROUND_SHARE
            affordable = max(int(effort / self._exact_effort()), _FEWEST_POINTS)
            rows = self._thinned(front, min(affordable, MOST_POINTS))
            state.effort_each = int(effort / max(len(rows), 1)) + 1
        # What beat these on a sample may not beat them once it is measured closely.
        numbers = dict.fromkeys([*front[rows].tolist(), *self._one_queue_points()])
        state.to_measure = [number for number in numbers if number not in state.measured]
        state.rounds = state.rounds + 1 if state.to_measure else _ROUNDS

    def _task(self, number: int) -> Measure:
        archive, effort = self._archive, self._state.effort_each
        return Measure(
            archive.configs[number],
            archive.objectives,
            effort,
            exact=self._is_whole(number),
            likely_effort=self._exact_effort(),
        )

    def _is_whole(self, number: int) -> bool:
        """Whether the search gave a point every metric, exactly."""
        return self._archive.exact[number] and not self._adds_prederr

    def _take(self, number: int, outcome: Measured) -> FoundPoint:
        config, outlook = self._archive.configs[number], self._archive.outlooks.get(number)
        early = outcome.evaluation.replace(outlook=outlook)
        point = FoundPoint(number=number, config=config, evaluation=early, holdout=outcome.holdout)
        self._archive.put(point)
        self._state.measured.append(number)
        self._state.measuring_effort += outcome.effort
        return point

    def _cut_short(self, await_started: bool) -> None:
        """Start nothing more. Points that lack figures are shown only if no others have any."""
        state = self._state
        kept = {
            number: future
            for number, future in zip(state.to_measure, self._running, strict=True)
            if not future.cancel() and (await_started or future.done())
        }
        self._evaluator.abandon(set(self._running) - set(kept.values()))
        state.unmeasured += [number for number in state.to_measure if number not in kept]
        state.to_measure, self._running = list(kept), list(kept.values())
        state.rounds = _ROUNDS

    def _final_points(self) -> list[int]:
        state = self._state
        if not any(size_of(self._archive.configs[number]) for number in state.measured):
            return state.measured + state.unmeasured[:_FEWEST_POINTS]
        as_good = filter(self._is_whole, [] if self._split.holdout else state.unmeasured)
        return [*state.measured, *as_good]

    def _effort_left(self) -> float:
        state = self._state
        return max(finishing_effort(self._options, state.effort) - state.measuring_effort, 0)

    def _exact_effort(self) -> float:
        """Of measuring one point exactly, on both parts."""
        state, factor = self._state, _COST_WITH_ESTIMATES if self._adds_prederr else 1
        each = factor * state.exact_effort + state.plain_effort
        return len(self._split.parts) * (each + self._overhead)

    def _least_effort(self) -> float:
        """Of measuring one point on the smallest sample: two runs, and as much as a third."""
        each = 3 * self._state.plain_effort + 2 * self._overhead
        return len(self._split.parts) * each

    def _seconds(self, effort: float) -> float:
        state = self._state
        return effort * (state.task_seconds / state.effort if state.effort else 1 / CORE_SECOND)
