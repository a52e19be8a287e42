"""What is assumed of a run time that is not known. The kernel compiles these same functions."""

import math

UNKNOWN_DURATION = 3600.0
"""For a job with no estimate, until some job has finished; then the median finished job's."""

OVERDUE_REMAINDER = 0.5
"""A prediction gives a job past its estimate this fraction of its progress again."""

LIMIT_GRACE = 60.0
"""A job at its time limit is given this much longer, for the scheduler to end it."""


def duration_from_history(latest: float, previous: float, limit: float) -> float:
    """The mean of the last two runs of the same user and name, within the job's limit.

    Anything unknown is NaN. With no run to learn from, the result is the limit.
    """
    if math.isnan(latest):
        return limit
    mean = latest if math.isnan(previous) else (latest + previous) / 2
    return limit if limit < mean else mean


def expected_total(predicted: float, done: float, limit: float = math.inf) -> float:
    """The work after which a prediction lets a job end. An unknown limit is NaN or infinite."""
    total = predicted if done < predicted else done * (1 + OVERDUE_REMAINDER)
    return min(total, max(limit, done + LIMIT_GRACE)) if limit < total else total
