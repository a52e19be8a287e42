"""When a watched cluster last heard from its scheduler, and whether that is too long ago."""

from queuetune.base.value import Value
from queuetune.scheduler.views import Freshness
from queuetune.simulator.wording import format_duration

_MISSED_POLLS = 3
_LEAST_PATIENCE = 30.0


class Pulse(Value):
    scheduler: str
    seen: float
    """When the queue was last read."""
    complete: float | None
    """When it was last read together with the jobs that had ended."""
    interval: float
    problem: str | None
    skipped: dict[str, str]
    """Why each of these jobs was left out."""
    notices: tuple[str, ...] = ()

    def freshness(self, now: float) -> Freshness:
        age = now - self.seen
        stale = age > max(_MISSED_POLLS * self.interval, _LEAST_PATIENCE)
        notice = self.problem
        if stale:
            cause = self.problem or "Check that its watcher runs and can reach the scheduler."
            notice = f"Stale: the queue was last read {format_duration(round(age))} ago. {cause}"
        notice = " ".join(filter(None, (notice, *self.notices))) or None
        heard = self.model_dump(include={"scheduler", "seen", "complete"})
        return Freshness(**heard, stale=stale, notice=notice)
