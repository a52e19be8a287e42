"""Measuring the baselines and the trust in the simulator, alongside the search."""

import time
from concurrent.futures import Future, wait
from typing import Any

from queuetune.optimizer.evaluation.budget import baseline_effort
from queuetune.optimizer.evaluation.tasks import MeasureBaseline, measure_trust
from queuetune.optimizer.evaluation.threads import Evaluator
from queuetune.optimizer.findings import Baseline
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.state import SearchState
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.holdout import Split


class Baselines:
    def __init__(
        self, split: Split, options: SearchOptions, evaluator: Evaluator, state: SearchState
    ) -> None:
        self._split, self._options, self._evaluator, self._state = split, options, evaluator, state
        settled = state.baselines + state.skipped
        self._unstarted = [name for name in split.search.baselines if name not in settled]
        self._pending: dict[str, Future[Baseline | None]] = {}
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
        tasks = [MeasureBaseline(name, self._options.objectives, *efforts) for name in names]
        self._pending |= zip(names, self._evaluator.submit(self._split, tasks), strict=True)

    def wait(self, until: float) -> None:
        futures: list[Future[Any]] = [*self._pending.values(), *self._trust]
        wait(futures, until - time.monotonic())

    def collect(self) -> list[Baseline]:
        """Those that have ended since the last call."""
        if self._trust and self._trust[0].done():
            self._state.trust = self._trust.pop().result()
        ended = [name for name, future in self._pending.items() if future.done()]
        results = {name: self._pending.pop(name).result() for name in ended}
        for name, baseline in results.items():
            (self._state.baselines if baseline else self._state.skipped).append(name)
        return [baseline for baseline in results.values() if baseline]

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
