"""How much effort each part of a search may take.

These limits depend on the options alone, never on a clock, so a search does the same on a fast
machine and a slow one.
"""

import math

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments.measuring import EFFORT_PER_SECOND
from queuetune.simulator.simulator import Simulator


def screening_effort(options: SearchOptions) -> int:
    """The most that one evaluation may spend on predictions, and half of that for its brood."""
    return _seconds(0.25, 0.004, options)


def prediction_effort(plain_effort: int, promising: bool, most: int) -> float:
    """For predicting a candidate whose run without predictions took `plain_effort`."""
    seconds, plain_runs = (0.08, 8) if promising else (0.005, 1)
    return min(max(seconds * EFFORT_PER_SECOND, plain_runs * plain_effort), most)


def baseline_effort(options: SearchOptions) -> tuple[int, int]:
    """The most that one baseline's run may take, and the most that its predictions may."""
    # A search of few evaluations should not be kept waiting for a slow baseline's predictions.
    seconds = min(max((options.evaluations or math.inf) / 1_000, 0.3), 10)
    return _seconds(20, 0.06, options), _seconds(seconds, 0.015, options)


def finishing_effort(options: SearchOptions, searched: int) -> int:
    """For measuring the whole front again, after a search that took `searched`."""
    return max(_seconds(20, 0.2, options), searched // 3)


def measuring_overhead(simulator: Simulator) -> int:
    """What metrics and their intervals cost, which the simulator's effort leaves out."""
    return int(EFFORT_PER_SECOND * (0.004 + 1e-6 * len(simulator.workload)))


def _seconds(most: float, share_of_limit: float, options: SearchOptions) -> int:
    return int(EFFORT_PER_SECOND * min(most, share_of_limit * (options.time_limit or math.inf)))
