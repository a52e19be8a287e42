"""A query's answer."""

from __future__ import annotations

from typing import Any, Literal

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences.request import Operator
from queuetune.simulator.analysis.trust import Trust


class Bound(Value):
    """One comparison as it was read. A `not` in front of it has turned its operator round."""

    metric: str
    op: Operator
    value: float
    """In the metric's own unit."""
    parameter: str | None = None
    """The parameter that gave the value."""
    relative: str | None = None
    """The multiple of a baseline that gave the value, such as `1.5x easy`."""


class Goal(Value):
    """What picks the best of the matches."""

    direction: Literal["minimize", "maximize"] = "minimize"
    metric: str = "avg_jct"

    @property
    def sign(self) -> int:
        """What to multiply the metric by, so that lower is better."""
        return 1 if self.direction == "minimize" else -1


class Parameter(Value):
    """A name on the right of a comparison, and the range of its metric on the front."""

    name: str
    metric: str
    value: float | None
    """Null if it was not given."""
    low: float
    high: float


class Relaxation(Value):
    """A change of bounds that would give a match."""

    changes: tuple[tuple[Bound, Bound], ...]
    """Each bound as it is, and as it would have to be. One, unless no single change helps."""
    point: int
    """The id of the point that would then match."""
    message: str


class Answer(Value):
    """The best match and the others; or, with no match, what comes nearest."""

    study: int
    reading: str
    """The query as it was understood, with every unit and parameter spelled out."""
    best: Point | None
    """It is stable, and has held-out figures if the study has a split. Where exact prediction
    errors would take too long, they come from a sample, with a standard error."""
    holds_out: bool | None
    """Whether `best` also meets the query on the held-out jobs, which had no part in choosing it.
    Null without either."""
    matches: tuple[Point, ...]
    """One page of the matches: `best`, and then the others by the goal."""
    match_count: int
    considered: int
    """How many stable points were compared."""
    front_matches: tuple[int, ...]
    """The ids of all matches that are on the front."""
    goal: Goal
    bounds: tuple[Bound, ...]
    all_required: bool
    """Whether a match must meet every one of `bounds`: there is no `or` between them."""
    parameters: tuple[Parameter, ...]
    nearest: tuple[Point, ...] = ()
    """With no match, the points that miss by least."""
    relaxations: tuple[Relaxation, ...] = ()
    trust: Trust | None = None
    """How well the simulator matches the recorded waits. Null until the search has checked."""
    schederr: Answer | None = None
    """The same query on schederr, if wrong estimates keep every point from matching."""
    notices: tuple[str, ...] = ()


class UnboundParameterError(InputError):
    """A parameter has no value. `details` lists every parameter, with its range."""

    def __init__(self, message: str, parameters: tuple[Parameter, ...]) -> None:
        super().__init__(message)
        self.parameters = parameters
        self.details: dict[str, Any] = {"parameters": [each.model_dump() for each in parameters]}
