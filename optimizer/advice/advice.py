"""What is asked of advice, and what it says."""

from typing import Literal

from pydantic import Field

from queuetune.base.value import Value
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences.request import Query, ShortText
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.losers import GroupWait
from queuetune.simulator.analysis.trust import Trust


class AdviceRequest(Query):
    """A preference, which may also bound losses, as in `worst_user_wait_ratio <= 2`."""

    current: ShortText | None = None
    """With no site, the baseline that the cluster runs. Left out: easy, or in elastic mode fifo."""


class Requirement(Value):
    """One of the tests that a change must pass."""

    name: Literal[
        "candidate", "held_out", "stable", "preference", "beyond_noise", "matters", "fits"
    ]
    met: bool
    message: str


class Period(Value):
    """The jobs that were submitted in one week or month."""

    label: str
    start: float
    """On the trace's clock."""
    jobs: int
    held_out: bool
    """False if the search saw any of them."""
    today: float
    point: float
    ratio: float


class Stress(Value):
    """The gain on the whole history, had things been otherwise."""

    kind: Literal["recorded", "load", "others", "trimmed_limits", "split_jobs"]
    label: str
    gain: PairedGain
    stable: bool


class Advice(Value):
    """Whether to change, and the evidence."""

    study: int
    recommendation: Literal["change", "keep"]
    headline: str
    """The recommendation and its main ground, for a person to read."""
    today: str
    """The baseline that stands for the cluster as it runs now."""
    reading: str
    """The preference as it was understood."""
    requirements: tuple[Requirement, ...]
    point: Point | None = None
    """What to apply. Null if the recommendation is to keep."""
    candidate: Point | None = None
    """What the figures below describe: `point`, or the best one that was turned down."""
    jobs: int = 0
    """How many held-out jobs `gain` rests on."""
    gain: dict[str, PairedGain] = Field(default_factory=dict)
    """The candidate over today, on the held-out jobs, which had no part in choosing it."""
    users: tuple[GroupWait, ...] = ()
    """Mean waits over the whole history, the worst ratio first; likewise the next two."""
    accounts: tuple[GroupWait, ...] = ()
    sizes: tuple[GroupWait, ...] = ()
    metric: str = "avg_wait"
    """What `windows` and `stresses` measure."""
    windows: tuple[Period, ...] = ()
    stresses: tuple[Stress, ...] = ()
    trust: Trust
    notices: tuple[str, ...] = ()
