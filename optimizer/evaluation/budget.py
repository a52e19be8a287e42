"""Which budget each part of a search gets. A time limit can only lower it.

These depend on the options alone, never on a clock, so a search does the same on a fast machine
and a slow one.
"""

import math

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments.budgets import CORE_SECOND, LONGEST, QUICK, USUAL


def screening_effort(options: SearchOptions) -> int:
    """The most that one evaluation may spend on predictions, and half of that for its brood."""
    return _capped(USUAL / 2, 0.004, options)


def baseline_effort(options: SearchOptions) -> tuple[int, int]:
    """For one baseline's predictions, and the most that its run without them may take."""
    # A search of few evaluations should not be kept waiting for a slow baseline's predictions.
    earned = max(CORE_SECOND * (options.evaluations or math.inf) / 1_000, QUICK)
    return _capped(min(earned, LONGEST / 2), 0.015, options), _capped(LONGEST, 0.06, options)


def finishing_effort(options: SearchOptions, searched: int) -> int:
    """For measuring the whole front again, after a search that took `searched`."""
    return max(_capped(LONGEST, 0.2, options), searched // 3)


def _capped(budget: float, share_of_limit: float, options: SearchOptions) -> int:
    return int(min(budget, CORE_SECOND * share_of_limit * (options.time_limit or math.inf)))
