"""The final measurement: the front again, exactly where that is affordable, and held out."""

import time
from concurrent.futures import Future, wait

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.optimizer.archive import Archive
from queuetune.optimizer.evaluation.budget import (
    EFFORT_PER_SECOND,
    finishing_effort,
    measuring_overhead,
)
from queuetune.optimizer.evaluation.tasks import Measure, Measured
from queuetune.optimizer.evaluation.threads import Evaluator
from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.pareto import representatives
from queuetune.optimizer.state import SearchState
from queuetune.simulator.experiments.holdout import Split

MOST_POINTS = 100
_FEWEST_POINTS = 20
"""Rather than show fewer points than this, sample their predictions."""
_ROUNDS = 4
_FIRST_ROUND_SHARE = 0.85


class Finishing:
    """It goes in rounds, since an exact figure may bring another point onto the front."""

    def __init__(
        self,
        split: Split,
        options: SearchOptions,
        evaluator: Evaluator,
        archive: Archive,
        state: SearchState,
    ) -> None:
        self._split, self._options, self._evaluator = split, options, evaluator
        self._archive, self._state = archive, state
        self._parts = 2 if split.holdout else 1
        self._running: list[Future[Measured]] = []

    @property
    def done(self) -> bool:
        return self._state.rounds >= _ROUNDS and not self._state.to_measure

    def front(self) -> list[int]:
        """The front to show: in the end, of the points that were measured again."""
        archive, state = self._archive, self._state
        front = archive.front_of_first(len(archive))
        if self.done:
            front = archive.front(np.array(state.measured + state.unmeasured, dtype=np.int64))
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
        return [n for n, config in enumerate(self._archive.configs[:2]) if len(config.queues) == 1]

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
            archive.configs[number], archive.objectives, effort, exact=archive.is_exact(number)
        )

    def _take(self, number: int, outcome: Measured) -> FoundPoint:
        config = self._archive.configs[number]
        point = FoundPoint(
            number=number, config=config, evaluation=outcome.evaluation, holdout=outcome.holdout
        )
        self._archive.put(point)
        self._state.measured.append(number)
        self._state.measuring_effort += outcome.effort
        return point

    def _cut_short(self, await_started: bool) -> None:
        """Start nothing more. Points that lack figures are shown only to fill a thin front."""
        state = self._state
        kept = {
            number: future
            for number, future in zip(state.to_measure, self._running, strict=True)
            if not future.cancel() and (await_started or future.done())
        }
        dropped = [number for number in state.to_measure if number not in kept] + state.unmeasured
        state.unmeasured = [
            number
            for place, number in enumerate(dropped, len(state.measured))
            if place < _FEWEST_POINTS
            or (self._archive.is_exact(number) and not self._split.holdout)
        ]
        state.to_measure, self._running = list(kept), list(kept.values())
        state.rounds = _ROUNDS

    def _effort_left(self) -> float:
        state = self._state
        return max(finishing_effort(self._options, state.effort) - state.measuring_effort, 0)

    def _exact_effort(self) -> float:
        """Of measuring one point exactly, on both parts."""
        return self._parts * (self._state.exact_effort + measuring_overhead(self._split.search))

    def _least_effort(self) -> float:
        """Of measuring one point on the smallest sample: the runs cost about as much again."""
        return self._parts * 2 * measuring_overhead(self._split.search)

    def _seconds(self, effort: float) -> float:
        state = self._state
        return effort * (
            state.task_seconds / state.effort if state.effort else 1 / EFFORT_PER_SECOND
        )
