"""What is asked of advice, and what it says."""

from typing import Literal

from pydantic import Field

from queuetune.base.value import Value
from queuetune.optimizer.front import Point
from queuetune.optimizer.parts import PartKind
from queuetune.optimizer.preferences.answer import Goal
from queuetune.optimizer.preferences.request import Query, ShortText
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.losers import GroupWait
from queuetune.simulator.analysis.metric_names import SHORT_LIMIT
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.capacity import Worth
from queuetune.simulator.model.names import MAX_SECONDS

Recommendation = Literal["change", "keep", "unsure"]


class AdviceRequest(Query):
    """A preference, which may also bound losses, as in `worst_user_wait_ratio <= 2`."""

    current: ShortText | None = None
    """With no site, the baseline that the cluster runs. Left out: easy, or in elastic mode fifo."""
    short: float = Field(default=SHORT_LIMIT, gt=0, le=MAX_SECONDS)
    """A job is short if its time limit is at most this many seconds."""


class Requirement(Value):
    """One of the tests that a change must pass."""

    name: Literal[
        "trust",
        "candidate",
        "held_out",
        "stable",
        "preference",
        "aim",
        "beyond_noise",
        "matters",
        "harm",
        "margin",
        "demand",
        "noisy_estimates",
        "lost_progress",
        "fits",
    ]
    met: bool
    message: str


class RecordedWait(Value):
    """The mean wait of held-out jobs in the history, and of the same jobs in the model."""

    kind: Literal["all", "short"]
    label: str
    jobs: int
    recorded: float
    today: float | None
    """Null if some never start; likewise `point`, which also needs a candidate."""
    point: float | None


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
    """The simulated gain on the whole history, also had things been otherwise."""

    kind: Literal["same_load", "load", "others", "trimmed_limits", "split_jobs"]
    label: str
    gain: PairedGain
    stable: bool


class PartGain(Value):
    """What one part of a change gives: on the whole history, or for ETAs on the held-out jobs."""

    kind: PartKind
    words: str
    gain: PairedGain | None
    """The goal with the whole change, over that without this part, which stands as `today`.
    Null if the rest cannot be applied without it, or some job would then never finish."""


class Advice(Value):
    """Whether to change, and the evidence."""

    study: int
    recommendation: Recommendation
    headline: str
    """The recommendation and its main ground, for a person to read."""
    remedy: str | None = None
    """What would settle the question, if the recommendation is `unsure`."""
    today: str
    """The baseline that stands for the cluster as it runs now."""
    reading: str
    """The preference as it was understood."""
    goal: str
    """The metric on which a change must beat today."""
    aim: Goal | None = None
    """What was asked for, if that is a figure of the whole run. It chooses the point, which must
    be no worse on it, and `goal` stands in for it as the gain."""
    ideal: bool
    """Whether the queues are ideal WFQ, and not a real scheduler's."""
    requirements: tuple[Requirement, ...]
    point: Point | None = None
    """What to apply. Null unless the recommendation is to change."""
    candidate: Point | None = None
    """What the figures below describe: `point`, or the best one that was turned down."""
    jobs: int = 0
    """How many held-out jobs `gain` rests on."""
    replicas: int
    """Every simulated figure is a mean over this many copies of the history."""
    gain: dict[str, PairedGain] = Field(default_factory=dict)
    """The candidate over today, on the held-out jobs, which had no part in choosing it."""
    overall: PairedGain | None = None
    """The same for the goal on the whole history, of which the search saw the earlier part."""
    worth: Worth | None = None
    """The added nodes that would give `overall` under today's policy. Null unless the advice is to
    change, and for a goal of predictions."""
    parts: tuple[PartGain, ...] = ()
    tried: int = 0
    """How many changes met the held-out jobs, up to the candidate. After the first, its gain on
    them may be a little flattered."""
    would_work: str | None = None
    """If the candidate misses bounds, the whole preference with those loosened just enough."""
    passed_over: str | None = None
    """A change that gains as much or more, whose one harm is the work lost to preemption."""
    hours_saved: float | None = None
    """By the change, for those jobs. Never more than the record shows them to have waited."""
    recorded: tuple[RecordedWait, ...] = ()
    users: tuple[GroupWait, ...] = ()
    """Mean waits over the whole history, the worst ratio first; likewise the next two."""
    accounts: tuple[GroupWait, ...] = ()
    sizes: tuple[GroupWait, ...] = ()
    metric: str = "avg_wait"
    """What the groups above, `windows` and `stresses` measure."""
    windows: tuple[Period, ...] = ()
    stresses: tuple[Stress, ...] = ()
    trust: Trust
    not_modelled: tuple[str, ...] = ()
    """The scheduler's settings that bear on waits and that the site leaves out."""
    notices: tuple[str, ...] = ()
