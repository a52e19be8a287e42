"""The search proper: propose, evaluate, and stop on evaluations or a stall."""

import math
import time
from concurrent.futures import Future, wait

import numpy as np

from queuetune.base.errors import InputError
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.engines import climbing
from queuetune.optimizer.engines.choice import engine_named
from queuetune.optimizer.evaluation.aiming import Aim
from queuetune.optimizer.evaluation.budget import screening_effort
from queuetune.optimizer.evaluation.screening import Screen, Screened
from queuetune.optimizer.evaluation.threads import Task
from queuetune.optimizer.findings import FoundPoint, StopReason
from queuetune.optimizer.pareto import REFERENCE_MARGIN, hypervolume
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.stages.schedule import Schedule
from queuetune.optimizer.stages.stage import Stage
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_checks import NO_SHORT_JOBS
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY, SHORT_WAIT
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.experiments.budgets import GLANCE
from queuetune.simulator.experiments.sampling import run_within

_PROGRESS = 1.001
"""Hypervolume has stalled while it grows by less than this factor."""
_BARREN_GENERATIONS = 10
_TURNS_BEFORE_REFERENCE = 24
_TURNS_FOR_EACH_AIMED = 3
_RECENT_POINTS = 200
_BETTER_OUTLOOK = 0.01
_CONTENDERS = 4
"""Of the best outlooks. Points behind these are seldom bred from."""
_NEEDS = {
    **dict.fromkeys(AGAINST_TODAY, "it is a bound for `queuetune advise`, so "),
    "worst_user_fairness": "it needs a user with ten jobs or more, so ",
    SHORT_WAIT: f"{NO_SHORT_JOBS}, so ",
    "coverage": "simulations give no 90% times, so ",
    "effective_load": "all jobs arrive at once, so ",
}


class Generations(Stage):
    """Two generations run at once, so that workers stay busy while one is stored and bred from."""

    def __post_init__(self) -> None:
        self._space = space = Space(self._split.search, self._options)
        self._engine = engine_named(self._options.engine)
        self._running: list[list[Future[Screened]]] = []
        for config in self._state.warm_start:
            config.require_mode(space.mode)
        self._schedule = Schedule(space, self._options, self._state.warm_start)
        self._wish = self._wish_to_aim_at()

    def advance(self, until: float) -> list[FoundPoint]:
        """Take in results, in order, until a generation's worth is in or it is `until`."""
        state = self._state
        points: list[FoundPoint] = []
        self._stop_at_budget()
        while not state.stopped_by:
            while len(self._running) < 2:
                self._running.append(self._submit(len(self._running)))
            waiting = self._running[0]
            if not waiting:
                self._next_generation()
                if len(points) >= self._options.generation_size / 2:
                    break
                continue
            if not wait(waiting[:1], until - time.monotonic()).done:
                break
            points += self._take(waiting.pop(0).result())
            self._stop_at_budget()
        return points

    def stop(self, reason: StopReason) -> None:
        self._state.stopped_by = reason
        for generation in self._running:
            self._evaluator.abandon(generation)
        self._running.clear()

    def hypervolume(self) -> float:
        archive = self._archive
        if not self._state.reference:
            return 0.0
        front = archive.front_of_first(len(archive))
        return hypervolume(archive.costs[front], np.array(self._state.reference))

    def _submit(self, ahead: int) -> list[Future[Screened]]:
        state, options, archive = self._state, self._options, self._archive
        generation, known = state.generation + ahead, state.known[ahead]
        front, turns = archive.front_of_first(known), self._schedule.turns(generation)
        middle = int(front[len(front) // 2]) if len(front) else None
        broods = [brood for turn in turns if (brood := self._schedule.start(turn, middle))]
        rng = np.random.default_rng([options.seed, generation])
        if self._wish and (aimed := -(-(len(turns) - len(broods)) // _TURNS_FOR_EACH_AIMED)):
            broods += climbing.propose(self._space, archive, known, aimed, rng)
        if len(broods) < len(turns):
            broods += self._engine(self._space, archive, known, len(turns) - len(broods), rng)
        rivals = archive.costs[front[archive.feasible[front]]]
        leaders = [archive.outlooks[x] for x in archive.by_outlook(known)[:_CONTENDERS]]
        to_beat = leaders[-1] if len(leaders) == _CONTENDERS else math.inf
        tasks: list[Task[Screened]] = []
        for brood in broods:
            if candidates := tuple(c for c in brood.candidates if not archive.holds(c, known)):
                parent = None if brood.parent is None else archive.entry(brood.parent)
                effort = screening_effort(options)
                task = Screen(candidates, parent, rivals, archive.objectives, effort, options.seed)
                wish = self._wish if brood.aimed else None
                tasks.append(Aim(task, wish, to_beat) if wish else task)
        return self._evaluator.submit(self._split, tasks[0 if ahead else state.collected :])

    def _wish_to_aim_at(self) -> Wish | None:
        """On a site, or given a preference. Outlooks rest on runs without predictions."""
        simulator, options = self._split.search, self._options
        if simulator.settings.pooled and not options.preference:
            return None
        run = run_within(simulator, todays_policy(simulator.settings, None), GLANCE).run
        todays = simulator.measure(run, self._archive.objectives)
        self._require_objectives(todays)
        if "avg_wait" not in todays.metrics:
            return None
        wish = Wish.of_study(options, simulator.settings, todays.metrics)
        return None if wish.quantity.needs_predictions else wish

    def _take(self, outcome: Screened) -> list[FoundPoint]:
        state, archive = self._state, self._archive
        state.collected += 1
        state.effort += outcome.effort
        state.task_seconds += outcome.seconds
        if archive.holds(outcome.config, len(archive)):
            return []
        # Only the front is measured again, and the others often have deeper backlogs.
        if outcome.promising or not len(archive):
            state.promising = recent = min(state.promising + 1, _RECENT_POINTS)
            state.exact_effort += (outcome.exact_effort - state.exact_effort) / recent
            state.plain_effort += (outcome.plain_effort - state.plain_effort) / recent
        point = FoundPoint(
            number=len(archive), config=outcome.config, evaluation=outcome.evaluation
        )
        self._require_objectives(outcome.evaluation)
        archive.put(point)
        return [point]

    def _require_objectives(self, evaluation: Evaluation) -> None:
        """A run that finished every job lacks only the figures that the workload cannot give."""
        missing = [name for name in self._archive.objectives if name not in evaluation.metrics]
        if missing and "avg_jct" in evaluation.metrics and not len(self._archive):
            raise InputError(
                f"{missing[0]} cannot be measured on this workload: {_NEEDS.get(missing[0], '')}"
                "choose another objective."
            )

    def _next_generation(self) -> None:
        state, archive, count = self._state, self._archive, len(self._archive)
        self._running.pop(0)
        state.barren = state.barren + 1 if count == state.known[1] else 0
        state.generation, state.collected = state.generation + 1, 0
        state.known = (state.known[1], count)
        if not self._schedule.has_starts_from(state.generation):
            state.warm_start = []  # It has been tried, and the state is stored at every step.
        varied = self._schedule.turns(state.generation).start >= _TURNS_BEFORE_REFERENCE
        if varied and not state.reference and len(rows := archive.eligible(np.arange(count))):
            state.reference = (archive.costs[rows].max(axis=0) + REFERENCE_MARGIN).tolist()
        if (volume := self.hypervolume()) > state.best_hypervolume * _PROGRESS:
            state.best_hypervolume, state.improved_at = volume, count
        best = min((archive.outlooks[x] for x in archive.by_outlook(count)), default=0.0)
        if best < state.best_outlook - _BETTER_OUTLOOK:
            state.best_outlook, state.improved_at = best, count
        impatient = count - state.improved_at >= (self._options.patience or np.inf)
        if impatient or state.barren >= _BARREN_GENERATIONS:
            self.stop("stall")

    def _stop_at_budget(self) -> None:
        if len(self._archive) >= (self._options.evaluations or np.inf):
            self.stop("evaluations")
