"""Measuring the baselines, alongside the search."""

import time
from concurrent.futures import Future, wait

from queuetune.optimizer.evaluation.budget import baseline_effort
from queuetune.optimizer.evaluation.tasks import MeasureBaseline
from queuetune.optimizer.evaluation.threads import Evaluator
from queuetune.optimizer.findings import Baseline
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.state import SearchState
from queuetune.simulator.experiments.holdout import Split


class Baselines:
    def __init__(
        self, split: Split, options: SearchOptions, evaluator: Evaluator, state: SearchState
    ) -> None:
        self._split, self._options, self._evaluator, self._state = split, options, evaluator, state
        settled = state.baselines + state.skipped
        self._unstarted = [name for name in split.search.baselines if name not in settled]
        self.pending: dict[str, Future[Baseline | None]] = {}

    def start(self) -> None:
        names, self._unstarted = self._unstarted, []
        efforts = baseline_effort(self._options)
        tasks = [MeasureBaseline(name, self._options.objectives, *efforts) for name in names]
        self.pending |= zip(names, self._evaluator.submit(self._split, tasks), strict=True)

    def wait(self, until: float) -> None:
        wait(self.pending.values(), until - time.monotonic())

    def collect(self) -> list[Baseline]:
        """Those that have ended since the last call."""
        ended = [name for name, future in self.pending.items() if future.done()]
        results = {name: self.pending.pop(name).result() for name in ended}
        for name, baseline in results.items():
            (self._state.baselines if baseline else self._state.skipped).append(name)
        return [baseline for baseline in results.values() if baseline]

    def give_up(self) -> None:
        """Drop those still running, and say which are missing."""
        state = self._state
        for name in list(self.pending):
            self.pending.pop(name).cancel()
            state.skipped.append(name)
        if missing := [name for name in self._split.search.baselines if name in state.skipped]:
            state.notices.append(
                f"Too slow on this workload, and so left out: {', '.join(missing)}. "
                "`queuetune simulate` measures one baseline, however long it takes."
            )
