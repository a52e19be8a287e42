"""How much simulating a question is worth.

Budgets are in effort, the simulator's repeatable count of its own work, so that an answer is the
same on a fast machine and a slow one. The clock may stop work, but never chooses a result.
"""

CORE_SECOND = 60_000_000
"""About what one core does in a second."""

GLANCE = CORE_SECOND * 8 // 100
"""To rank one of many candidates."""
QUICK = CORE_SECOND * 3 // 10
"""For each of several policies, while somebody waits."""
USUAL = CORE_SECOND // 2
"""For the figures of an export, a plot or a what-if."""
CLOSE = CORE_SECOND
"""For the figures that an answer rests on."""
THOROUGH = 5 * CORE_SECOND
"""For a policy that was asked for by name."""
LONGEST = 20 * CORE_SECOND
"""For all the candidates of one question together."""


def running_overhead(jobs: int) -> int:
    """What setting a run up and glancing at its result cost, which its effort leaves out."""
    return 60_000 + 20 * jobs


def measuring_overhead(jobs: int) -> int:
    """What a run's metrics and their intervals cost, which its effort leaves out."""
    return 240_000 + 60 * jobs
