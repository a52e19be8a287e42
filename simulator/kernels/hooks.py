"""What a scheduler implements. The class of `World.scheduler` chooses among them.

One more, `enqueue`, is in lines.py with its default.
"""

from queuetune.simulator.compiling.compiler import hook
from queuetune.simulator.kernels.state import World


@hook("scheduler")
def decide(w: World) -> None:
    """Hand out the GPUs, after all that happens at one instant."""
    raise NotImplementedError


@hook("scheduler")
def started(w: World, job: int) -> None:
    """The job now holds GPUs."""


@hook("scheduler")
def stopped(w: World, job: int) -> None:
    """The job is about to give up its GPUs, because it has finished or is preempted."""


@hook("scheduler")
def hides_newcomer(w: World, job: int) -> bool:
    """Whether one more job behind this one would leave the next decision unchanged.

    A scheduler that can tell lets the next job's prediction resume from this one's.
    """
    return False


@hook("scheduler")
def may_disturb(w: World, job: int) -> bool:
    """Whether a running job can still be evicted or resized, if no more jobs arrive."""
    return True


@hook("scheduler")
def first_on_record(w: World) -> int:
    """A copy of the world needs `by_job` only from this job on."""
    return int(w.clock.oldest)
