"""How many nodes a change's gain is worth."""

from functools import cache

from queuetune.optimizer.capacity.sizes import Sizes
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.experiments.capacity import Worth
from queuetune.simulator.experiments.resizing import Growth
from queuetune.simulator.simulator import Simulator

# The answer is a round figure, so it may be rough.
_SEEDS, _WITHIN = range(4), 0.1


def worth_of(simulator: Simulator, today: str, goal: str, figure: float, short: float) -> Worth:
    """The fewest added nodes with which today's policy does as well as `figure` on the goal."""
    growth = Growth(simulator.settings, simulator.workload)
    sizes = Sizes(simulator.workload, growth, today, [goal], short=short)
    sign = Metric.parse(goal).quantity.sign

    @cache
    def as_good(added: int) -> bool:
        return bool(sign * sizes.replay(added, _SEEDS)[1][goal].mean() <= sign * figure)

    return Worth(unit=growth.unit, count=sizes.fewest(as_good, sizes.steps[::2], 0, _WITHIN))
