"""What `review` gives."""

from typing import Literal

from queuetune.base.value import Value
from queuetune.optimizer.advice.advice import Advice, Recommendation
from queuetune.optimizer.advice.follow_up import FollowUp
from queuetune.optimizer.explaining.explanation import Explanation
from queuetune.simulator.experiments.backtest_report import Backtest
from queuetune.simulator.experiments.capacity import Capacity

Topic = Literal["waits", "advice", "capacity", "finish_times", "follow_up", "since_last", "trust"]


class Finding(Value):
    """A director's question, answered with no term of ours."""

    topic: Topic
    question: str
    answer: str


class InstalledChange(Value):
    """The latest change of ours that is part of today."""

    point: int | None
    """Null if the cluster shows our queues, and this database does not know them."""
    words: str


class SinceLast(Value):
    """The last review of this cluster, beside what has happened since."""

    study: int
    name: str
    recommendation: Recommendation
    advised: str | None
    """The change that it advised, in words."""
    applied: bool
    """Whether that change is part of today."""
    differences: tuple[str, ...]
    """In the cluster's size and settings."""
    then: Explanation | None
    now: Explanation | None
    """Of the jobs that came after that review's last one. Null, like `then`, with no record."""


class Review(Value):
    """Why jobs wait, the advice, what nodes would buy, and how good finish times would be."""

    study: int
    name: str
    headline: str = ""
    findings: tuple[Finding, ...] = ()
    explanation: Explanation | None
    """Null only for elastic jobs with no recorded starts."""
    simulated_waits: bool
    """True if the history has no starts, so that `explanation` is of a simulation of today."""
    advice: Advice
    capacity: Capacity | None
    backtest: Backtest | None
    """Null with no recorded starts."""
    installed: InstalledChange | None
    follow_up: FollowUp | None
    """Null until enough jobs have come since a change was installed."""
    since_last: SinceLast | None
    notices: tuple[str, ...]
    """What was left out, and why."""
