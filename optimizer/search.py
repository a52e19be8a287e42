"""A whole search in short steps: baselines, generations, and the final measurement of the front.

The caller owns the loop, so storage, progress and cancelling live outside. Effort steers the
search and the clock only stops it, so the number of workers never changes a result.
"""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from queuetune.base.stopping import current_stop
from queuetune.optimizer.archive import Archive
from queuetune.optimizer.evaluation.threads import Evaluator
from queuetune.optimizer.findings import FoundPoint, Phase, Progress, SearchStep
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.stages.baselines import Baselines
from queuetune.optimizer.stages.finishing import Finishing
from queuetune.optimizer.stages.generations import Generations
from queuetune.optimizer.state import SearchState
from queuetune.simulator.experiments import overtaking
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.loading import load_scheduler
from queuetune.simulator.model.config import Config

STEP_SECONDS = 1.0
_SHORTEST_STEP = 0.05
# Left for the caller to store and show the result.
_CLOSING_SHARE, _MOST_CLOSING_SECONDS = 0.02, 1.5
_MOST_FINISHING_SHARE = 0.5


class Search:
    """Given the stored points and the last state, it goes on as if it had never stopped.

    Budgets count over all runs of a study, and larger ones extend it. `elapsed` is time that
    the caller has used already, such as for reading the trace.
    """

    def __init__(
        self,
        split: Split,
        options: SearchOptions,
        evaluator: Evaluator,
        history: Sequence[FoundPoint] = (),
        state: Mapping[str, Any] | None = None,
        warm_start: Sequence[Config] = (),
        elapsed: float = 0.0,
    ) -> None:
        self._options, self._held_out = options.budgeted(), split.holdout is not None
        self._state = SearchState.model_validate(state or {"warm_start": warm_start})
        # Compiling happens once, so no study's time should pay for it.
        load_scheduler(split.search.settings, baselines=True)
        overtaking.ensure_loaded()
        self._began = time.monotonic() - elapsed - self._state.seconds
        self._archive = Archive(options.objectives_under(split.search.settings), history)
        self._state = self._state.under(self._options, len(self._archive))
        parts = (split, self._options, evaluator, self._archive, self._state)
        self._generations, self._finishing = Generations(*parts), Finishing(*parts)
        self._baselines = Baselines(*parts)

    @property
    def done(self) -> bool:
        return self._state.done

    def step(self) -> SearchStep:
        """Work for about a second at most."""
        current_stop().check()
        state, now = self._state, time.monotonic()
        until = min(now + STEP_SECONDS, max(self._next_deadline(), now + _SHORTEST_STEP))
        self._baselines.start()
        points: list[FoundPoint] = []
        if not state.stopped_by:
            points = self._generations.advance(until)
            late = time.monotonic() >= self._next_deadline()
            if late and len(self._archive) and not state.stopped_by:
                self._generations.stop("time")
        elif not self._finishing.done:
            points = self._finishing.advance(until, self._deadline())
        else:
            self._baselines.wait(until)
        baselines = self._baselines.collect()
        if self._finishing.done and not state.done:
            self._end_if_complete()
        state.seconds = time.monotonic() - self._began
        front = self._finishing.front()
        return SearchStep(
            points, baselines, front, state.model_dump(mode="json"), self._progress(front)
        )

    def _deadline(self) -> float:
        limit = self._options.time_limit or math.inf
        return self._began + limit - min(0.1 + _CLOSING_SHARE * limit, _MOST_CLOSING_SECONDS)

    def _next_deadline(self) -> float:
        """While searching, leave time for the final measurement."""
        deadline = self._deadline()
        if self._state.stopped_by or deadline == math.inf:
            return deadline
        available = deadline - self._began - self._state.budget_began
        return deadline - min(self._finishing.seconds_needed(), _MOST_FINISHING_SHARE * available)

    def _end_if_complete(self) -> None:
        state = self._state
        if self._baselines.busy and time.monotonic() < self._deadline():
            return
        self._baselines.give_up()
        front = self._finishing.front()
        if self._held_out and set(front) & set(state.unmeasured):
            state.notices.append(
                "Time ran out before all of the front was checked on the held-out jobs. "
                "Raise the time limit."
            )
        state.done = True

    def _progress(self, front: list[int]) -> Progress:
        state, options, count = self._state, self._options, len(self._archive)
        phase: Phase = "search" if count else "baselines"
        if state.stopped_by:
            phase = "done" if state.done else "measuring"
        searched = 1.0 if state.stopped_by else count / (options.evaluations or math.inf)
        fraction = max(0.9 * searched, state.seconds / (options.time_limit or math.inf))
        return Progress(
            phase=phase,
            fraction=1.0 if state.done else min(fraction, 0.99),
            evaluations=count,
            front_size=len(front),
            hypervolume=self._generations.hypervolume(),
            seconds=state.seconds,
            stopped_by=state.stopped_by,
            notices=tuple(state.notices),
            trust=state.trust,
        )
