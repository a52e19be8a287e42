"""The fewest added nodes that meet some bounds, although waits are noisy and fall unevenly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import ge, le
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.optimizer.capacity.obstacles import obstacle
from queuetune.optimizer.capacity.sizes import Sizes
from queuetune.optimizer.capacity.wanted import Wanted, holds, worse
from queuetune.optimizer.preferences.preference import echo
from queuetune.simulator.analysis.gains import paired_gain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import JobValues, job_values
from queuetune.simulator.experiments.capacity import NodeCount
from queuetune.simulator.experiments.replicas import REPLICAS
from queuetune.simulator.model.run import Run

# In standard errors: what nine in ten fresh sets of replicas stay within, and a clear case.
_SURE, _CLEAR = 1.28, 3.0
_MOST_DIPS = 4
_RANGE_WITHIN = 0.1


class Today(NamedTuple):
    runs: list[Run]
    """As many as each size gets at first."""
    figures: dict[str, Floats]
    """Of as many replicas as a close call gets."""


@dataclass
class _Trial:
    figures: dict[str, Floats]
    """By replica."""
    ends: list[tuple[float, float]]
    """For each bound, the better and the worse end of its figure's interval."""


class Counting:
    def __init__(self, sizes: Sizes, wanted: Wanted, today: Today) -> None:
        self._sizes, self._wanted, self._today = sizes, wanted, today
        self._first, self._most = len(today.runs), len(today.figures[wanted.metrics[0]])
        self._trials: dict[int, _Trial] = {}

    def run(self, added: int) -> list[Run]:
        """The runs are too large to keep, so only what the count needs of them is."""
        runs, figures = self._sizes.replay(added, range(self._first))
        self.keep(added, runs, figures)
        return runs

    def keep(self, added: int, runs: Sequence[Run], figures: dict[str, Floats]) -> None:
        ends = []
        for index, bound in enumerate(self._wanted.bounds):
            relative = index in self._wanted.preference.multiples
            spread = _spread(Metric.parse(bound.metric), self._today.runs if relative else (), runs)
            low, high = figures[bound.metric][: self._first].mean() * spread
            ends.append((low, high) if worse(bound) > 0 else (high, low))
        self._trials[added] = _Trial(figures, ends)

    def count(self, first: Sequence[int], least: int = 0) -> NodeCount:
        """`first` are the numbers to try first, in order."""
        sizes, wanted = self._sizes, self._wanted
        count = sizes.fewest(self._meets, first, least - 1)
        if count is None:
            figures = self._means(sizes.plenty)
            return NodeCount(
                count=None, figures=_finite(figures), obstacle=obstacle(sizes, wanted, figures)
            )
        # Waits fall unevenly, so a smaller number may meet the bounds where the next does not.
        for _ in range(_MOST_DIPS):
            if count - 2 < least or not self._meets(count - 2):
                break
            count -= 3 if count - 2 > least and self._meets(count - 3) else 2
        if not wanted.met_by(figures := self._means(count)):
            broken = next(x for x in wanted.bounds if not holds(x, figures[x.metric]))
            why = f"More {sizes.growth.unit}s lead away from {echo(broken)}."
            return NodeCount(count=None, figures=_finite(figures), obstacle=why)
        below, above = ([n for n in sorted(self._trials) if side(n, count)] for side in (le, ge))
        low = sizes.fewest(lambda n: n == count or self._at_end(n, 0), below, -1, _RANGE_WITHIN)
        high = sizes.fewest(lambda n: self._at_end(n, 1), above, count - 1, _RANGE_WITHIN)
        return NodeCount(
            count=count,
            low=low,
            high=high,
            added_gpus=sizes.growth.gpus(count),
            nodes=sizes.growth.nodes(count),
            figures=_finite(figures),
        )

    def _trial(self, added: int) -> _Trial:
        if added not in self._trials:
            self.run(added)
        return self._trials[added]

    def _means(self, added: int) -> dict[str, float]:
        """Of the first replicas, like every other figure that is shown."""
        return {
            name: float(x[: self._first].mean()) for name, x in self._trial(added).figures.items()
        }

    def _at_end(self, added: int, end: int) -> bool:
        return self._wanted.enough([ends[end] for ends in self._trial(added).ends])

    def _meets(self, added: int) -> bool:
        """Whether other replicas would meet the bounds too. A close call takes more of them."""
        trial, wanted = self._trial(added), self._wanted
        means = self._means(added)
        as_shown = wanted.enough([means[bound.metric] for bound in wanted.bounds])
        if not (added and as_shown):
            return as_shown
        if len(trial.figures[wanted.metrics[0]]) < self._most and not self._bears(trial, _CLEAR):
            _, more = self._sizes.replay(added, range(self._first, self._most))
            trial.figures = {name: np.r_[x, more[name]] for name, x in trial.figures.items()}
        return self._bears(trial, _SURE)

    def _bears(self, trial: _Trial, errors: float) -> bool:
        """Whether the bounds hold if luck is worse by so many standard errors."""
        values, multiples = [], self._wanted.preference.multiples
        for index, bound in enumerate(self._wanted.bounds):
            figures = trial.figures[bound.metric]
            value, variance = figures.mean(), _fresh_variance(figures)
            if index in multiples:
                todays = multiples[index].factor * self._today.figures[bound.metric]
                # The bound was set by the first replicas, and the others know it better.
                value, variance = (
                    value + bound.value - todays.mean(),
                    variance + _fresh_variance(todays),
                )
            values.append(value + worse(bound) * errors * math.sqrt(variance))
        return self._wanted.enough(values)


def _fresh_variance(figures: Floats) -> float:
    """Of the mean of a fresh set of replicas, about the mean of these."""
    return float(figures.var(ddof=1)) * (1 / REPLICAS + 1 / len(figures))


def _spread(metric: Metric, today: Sequence[Run], runs: Sequence[Run]) -> Floats:
    """The ends of a figure's interval, as its multiples. Pairing with `today` narrows it."""
    if metric.measure is None:
        return np.ones(2)
    before, after = ([job_values(run, metric.base) for run in side] for side in (today, runs))
    if not all(x.weights.any() and np.isfinite(x.values).all() for x in before + after):
        return np.ones(2)
    constant = [JobValues.whole(np.ones(len(each.values))) for each in after]
    gain = paired_gain(metric, before or constant, after)
    return np.array([gain.low / gain.ratio, gain.high / gain.ratio])


def _finite(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if math.isfinite(value)}
