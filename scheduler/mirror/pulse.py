"""When a watched cluster last heard from its scheduler, and whether that is too long ago."""

import re
from typing import Self

from queuetune.base.value import Value
from queuetune.scheduler.cluster import CLOCK_TOLERANCE
from queuetune.scheduler.views import Freshness, Receipt
from queuetune.simulator.wording import format_duration
from queuetune.traces.queues.queue_state import QueueState

_MISSED_POLLS = 3
_LEAST_PATIENCE = 30.0


class Pulse(Value):
    scheduler: str
    seen: float
    """When the queue was last read."""
    complete: float | None
    """Up to when the jobs that ended have been read."""
    interval: float
    problem: str | None
    skipped: dict[str, str]
    """Why each of these jobs was left out."""
    notices: tuple[str, ...] = ()
    taken: float = 0
    """When the queue came, by the server's clock."""
    partitions: tuple[str, ...] | None = None
    private: bool = False
    p90_width: float | None = None
    """As the cluster's accuracy had it then, so that a lookup need not load the cluster."""

    @classmethod
    def after(
        cls, last: Self | None, queue: QueueState, receipt: Receipt, at: float, now: float
    ) -> Self:
        read = at if queue.complete else queue.ended_until or (last.complete if last else None)
        return cls(
            scheduler=queue.scheduler,
            seen=at,
            complete=read,
            interval=queue.interval,
            problem=queue.problem,
            skipped={one.id: one.reason for one in reversed(receipt.skipped)},
            notices=queue.notices,
            taken=now,
            partitions=queue.partitions,
            private=bool(last and last.private) if queue.private is None else queue.private,
        )

    def why_skipped(self, job: str) -> str | None:
        """For a task or a part of a job, that may be said of the whole."""
        return self.skipped.get(job) or self.skipped.get(re.split(r"[_+](?=[\d\[*])", job)[0])

    def freshness(self, now: float) -> Freshness:
        age = now - self.seen
        stale = age > max(_MISSED_POLLS * self.interval, _LEAST_PATIENCE)
        notice = self.problem
        if stale:
            cause = self.problem or "Check that its watcher runs and can reach the scheduler."
            notice = f"Stale: the queue was last read {format_duration(round(age))} ago. {cause}"
        elif age < -CLOCK_TOLERANCE:
            stale, notice = True, "Stale: the queue was last read by a clock that was ahead."
        notice = " ".join(filter(None, (notice, *self.notices))) or None
        heard = self.model_dump(include={"scheduler", "seen", "complete", "partitions"})
        return Freshness(**heard, stale=stale, notice=notice)
