"""Measuring the baselines and the trust in the simulator, alongside the search."""

import time
from concurrent.futures import Future, wait
from typing import Any

from queuetune.optimizer.evaluation.budget import baseline_effort
from queuetune.optimizer.evaluation.tasks import Measure, Measured, measure_trust
from queuetune.optimizer.findings import Baseline
from queuetune.optimizer.stages.stage import Stage
from queuetune.simulator.analysis.trust import Trust


class Baselines(Stage):
    def __post_init__(self) -> None:
        settled = self._state.baselines + self._state.skipped
        self._unstarted = [name for name in self._split.search.baselines if name not in settled]
        self._pending: dict[str, Future[Measured | None]] = {}
        self._trust: list[Future[Trust]] = []

    @property
    def busy(self) -> bool:
        return bool(self._pending or self._unstarted) or self._state.trust is None

    def start(self) -> None:
        if self._state.trust is None and not self._trust:
            self._trust = self._evaluator.submit(self._split, [measure_trust])
        # The first learns the run times that all predict on. Others would idle workers meanwhile.
        alone = not (self._state.baselines or self._state.skipped or self._state.stopped_by)
        count = (0 if self._pending else 1) if alone else len(self._unstarted)
        names, self._unstarted = self._unstarted[:count], self._unstarted[count:]
        efforts = baseline_effort(self._options)
        tasks = [
            Measure(name, self._archive.objectives, *efforts).unless_too_slow for name in names
        ]
        self._pending |= zip(names, self._evaluator.submit(self._split, tasks), strict=True)

    def wait(self, until: float) -> None:
        futures: list[Future[Any]] = [*self._pending.values(), *self._trust]
        wait(futures, until - time.monotonic())

    def collect(self) -> list[Baseline]:
        """Those that have ended since the last call."""
        if self._trust and self._trust[0].done():
            self._state.trust = self._trust.pop().result()
        ended = []
        for name in [name for name, future in self._pending.items() if future.done()]:
            found = self._pending.pop(name).result()
            (self._state.baselines if found else self._state.skipped).append(name)
            if found:
                ended.append(
                    Baseline(name=name, evaluation=found.evaluation, holdout=found.holdout)
                )
        return ended

    def give_up(self) -> None:
        """Drop those still running, and say which are missing."""
        state = self._state
        self._evaluator.abandon(self._trust)
        for name in list(self._pending):
            self._evaluator.abandon([self._pending.pop(name)])
            state.skipped.append(name)
        if missing := [name for name in self._split.search.baselines if name in state.skipped]:
            state.notices.append(
                f"Too slow on this workload, and so left out: {', '.join(missing)}. "
                "`queuetune simulate` measures one baseline, however long it takes."
            )
