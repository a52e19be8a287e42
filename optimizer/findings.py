"""What a search reports as it goes."""

from dataclasses import dataclass
from typing import Any, Literal

from queuetune.base.value import Value
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.model.config import Config

Phase = Literal["baselines", "search", "measuring", "done"]
StopReason = Literal["evaluations", "time", "stall"]

_STOPS: dict[StopReason, str] = {
    "evaluations": "it used all its evaluations",
    "time": "its time was up",
    "stall": "the front had stopped improving",
}


class FoundPoint(Value):
    """One evaluated configuration. A later point with the same number replaces the earlier."""

    number: int
    """Counts from 0, without gaps."""
    config: Config
    evaluation: Evaluation
    """Its figures on the searched jobs."""
    holdout: Evaluation | None = None
    """Its figures on the held-out jobs. The search measures these for the front only."""


class Baseline(Value):
    """A fixed policy, measured on the same jobs as the points."""

    name: str
    evaluation: Evaluation
    holdout: Evaluation | None = None


class Progress(Value):
    """How far a search has come."""

    phase: Phase
    fraction: float
    """From 0 to 1, by the budget that is nearest its end."""
    evaluations: int
    front_size: int
    hypervolume: float
    """Of the front so far. Its scale is the study's own, so only its growth means anything."""
    seconds: float
    """Spent so far, before any interruption too."""
    stopped_by: StopReason | None = None
    notices: tuple[str, ...] = ()
    """What the user should know, such as a baseline that the time limit left out."""
    trust: Trust | None = None
    """How well the simulator matches the recorded waits."""

    @property
    def why_stopped(self) -> str | None:
        return _STOPS[self.stopped_by] if self.stopped_by else None


@dataclass(frozen=True)
class SearchStep:
    """The news of one step. Store it all in one transaction, and the search can be resumed."""

    points: list[FoundPoint]
    """New points, and earlier ones that were measured again."""
    baselines: list[Baseline]
    front: list[int]
    """The numbers of the points to show as the front, best first on the first objective."""
    state: dict[str, Any]
    """Plain JSON."""
    progress: Progress
