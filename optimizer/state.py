"""What a search needs, beside its stored points, to go on after an interruption."""

from pydantic import BaseModel

from queuetune.optimizer.findings import StopReason
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.model.config import Config


class SearchState(BaseModel):
    seconds: float = 0.0
    budget: tuple[int | None, float | None, int | None] = (None, None, None)
    """The evaluations, time limit and patience last in force."""
    budget_began: float = 0.0
    """The seconds that earlier budgets took."""
    warm_start: list[Config] = []
    baselines: list[str] = []
    """Those that are measured."""
    trust: Trust | None = None
    skipped: list[str] = []
    """Those that were too slow for this budget."""

    generation: int = 0
    collected: int = 0
    """How many of this generation's results are in."""
    known: tuple[int, int] = (0, 0)
    """How many points this generation and the next are bred from."""
    barren: int = 0
    """Generations in a row that found no new configuration."""
    reference: list[float] = []
    """Where hypervolume is measured from."""
    best_hypervolume: float = 0.0
    best_outlook: float = 0.0
    improved_at: int = 0
    stopped_by: StopReason | None = None

    effort: int = 0
    """Spent on generations, under this budget."""
    task_seconds: float = 0.0
    """The workers' time for that effort. It only ever decides when to stop."""
    promising: int = 0
    """How many points the next two are means of."""
    exact_effort: float = 0.0
    """Of an exact evaluation, for recent points near the front."""
    plain_effort: float = 0.0
    """Of a run with no predictions, likewise."""

    rounds: int = 0
    """Of the final measurement."""
    to_measure: list[int] = []
    effort_each: int = 0
    measuring_effort: int = 0
    measured: list[int] = []
    unmeasured: list[int] = []
    """Points of the front that time ran out for."""
    done: bool = False
    notices: list[str] = []

    def under(self, options: SearchOptions, points: int) -> "SearchState":
        """The state to go on from. A search that had stopped begins anew under another budget."""
        budget = (options.evaluations, options.time_limit, options.patience)
        if budget == self.budget or not self.stopped_by:
            return self.model_copy(update={"budget": budget})
        return SearchState(
            seconds=self.seconds,
            budget=budget,
            budget_began=self.seconds,
            warm_start=self.warm_start,
            baselines=self.baselines,
            trust=self.trust,
            generation=self.generation,
            known=(points, points),
            reference=self.reference,
            best_hypervolume=self.best_hypervolume,
            best_outlook=self.best_outlook,
            improved_at=points,
            promising=self.promising,
            exact_effort=self.exact_effort,
            plain_effort=self.plain_effort,
            measured=self.measured,
        )
