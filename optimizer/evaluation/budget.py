"""Which budget each part of a search gets. A time limit can only lower it.

These depend on the options alone, never on a clock, so a search does the same on a fast machine
and a slow one.
"""

import math

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments.budgets import CORE_SECOND, GLANCE, LONGEST, QUICK, USUAL
from queuetune.simulator.model.settings import Settings


def prediction_effort(settings: Settings, plain_effort: int, *, promising: bool) -> int:
    """For one evaluation's predictions, given what its run without any took.

    On a site one replay's figures are largely luck, so an exact one is not worth its price.
    """
    if not promising:
        return max(GLANCE // 16, plain_effort if settings.pooled else 0)
    return max(GLANCE, 8 * plain_effort) if settings.pooled else max(GLANCE // 4, plain_effort)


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
    earned = max(CORE_SECOND * (options.evaluations or math.inf) / 50, 3 * CORE_SECOND)
    return max(_capped(min(earned, LONGEST), 0.2, options), searched // 3)


def _capped(budget: float, share_of_limit: float, options: SearchOptions) -> int:
    return int(min(budget, CORE_SECOND * share_of_limit * (options.time_limit or math.inf)))
