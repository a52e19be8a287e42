"""What `explain` gives. Times are seconds, and moments are on the history's own clock."""

from typing import Literal

from queuetune.base.value import Value
from queuetune.base.words import counted
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.analysis.waiting.causes import CAUSES, Cause

LABELS: dict[Cause, str] = {
    "held": "Held by its owner",
    "outage": "Outage",
    "cap": "At a cap",
    "full": "Cluster full",
    "fragmented": "Free GPUs scattered",
    "behind": "Behind another job",
    "unknown": "No visible cause",
}
LARGE = 0.1
"""A cause with this part of all waiting gets a lever."""


class Waiting(Value):
    """Of some jobs, from their submission to their recorded start."""

    jobs: int
    wait_seconds: float
    """Of them all together."""
    mean_wait: float
    causes: dict[Cause, float]
    """Seconds for each of the seven causes. They add up to `wait_seconds`."""

    def part(self, seconds: float) -> float:
        return seconds / self.wait_seconds if self.wait_seconds else 0.0

    @property
    def shares(self) -> dict[Cause, float]:
        """Of the causes that had any part, in their fixed order."""
        return {cause: self.part(self.causes[cause]) for cause in CAUSES if self.causes[cause]}

    @property
    def ranked(self) -> list[Cause]:
        """The same causes, largest first."""
        return sorted(self.shares, key=lambda cause: -self.causes[cause])


class Group(Waiting):
    name: str
    cap: str | None = None
    """The cap that these jobs waited at longest."""
    others: int = 0
    """In the last row of a long list: how many users or accounts it stands for."""


class CapWaiting(Value):
    """The waiting at one cap or quota."""

    words: str
    setting: str | None
    """Its place in a site file, if it is one setting."""
    known_as: str | None
    """The scheduler's own name for that setting."""
    seconds: float
    with_room: float
    """Those of the seconds in which the job's nodes had room for it."""
    jobs: int
    users: int


class Lever(Value):
    cause: Cause
    share: float
    """Of all waiting."""
    advice: str


class Price(Value):
    """What would be gained by something that no setting of the scheduler changes."""

    name: Literal["limits", "outages", "fragmentation", "stranding"]
    words: str
    wait: PairedGain
    """The simulated mean wait with it, over today's."""


class Timeline(Value):
    """Even steps of time, from `start`."""

    start: float
    step: float
    gpus_in_use: tuple[float, ...]
    """The mean in each step, like the next."""
    gpus_wanted: tuple[float, ...]
    """By the eligible jobs that were waiting."""
    causes: dict[Cause, tuple[float, ...]]
    """The waiting of the jobs that were submitted in each step."""


class TimeLimits(Value):
    """How the jobs' time limits compare with their run times."""

    jobs: int
    median_used: float
    """Run time over time limit."""
    cells: tuple[tuple[float, float, int], ...]
    """A limit, a run time, and how many jobs were near both."""


class Explanation(Waiting):
    """Why jobs waited, by the record."""

    sentences: tuple[str, ...] = ()
    """What a reader should know, most important first."""
    median_wait: float
    p90_wait: float
    utilization: float
    """The recorded use of all GPUs, while the jobs were being submitted."""
    stranded_gpus: float | None = None
    """How many were free then, on average, on nodes that lacked the CPUs or memory for a typical
    job. Null unless the site's nodes have CPUs or memory."""
    gpus: int
    node_gpus: int | None
    """The GPUs of each node, where the cluster counts nodes of one size."""
    first_submit: float
    last_submit: float
    users: int
    caps: tuple[CapWaiting, ...]
    """The largest parts of `causes["cap"]`, in order."""
    unknown_in_turn: float
    """The part of `causes["unknown"]` by jobs that started as another of their user's ended."""
    levers: tuple[Lever, ...] = ()
    by_week: tuple[Group, ...]
    """By when the jobs were submitted."""
    by_user: tuple[Group, ...]
    """Those who waited most come first, as in `by_account`."""
    by_account: tuple[Group, ...]
    by_kind: tuple[Group, ...]
    """Short jobs, and the others."""
    by_width: tuple[Group, ...]
    short: float
    """The longest time limit of a short job."""
    timeline: Timeline
    time_limits: TimeLimits | None
    prices: tuple[Price, ...] = ()
    pricing: str | None = None
    """What the prices rest on, or why there are none."""
    trust: Trust | None = None
    """In the model that the prices come from."""
    notices: tuple[str, ...] = ()
    """What was assumed, and where the record and the site disagree."""

    @property
    def size(self) -> str:
        """Such as `76 nodes` or `64 GPUs`."""
        return counted(self.gpus / (self.node_gpus or 1), "node" if self.node_gpus else "GPU")
