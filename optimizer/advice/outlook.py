"""What to expect of a change on later jobs. The search and the advice both choose by it.

The best point of one replay is often the luckiest, and one busy week can decide a whole history's
mean. So a change is judged stretch by stretch over replicas, and pays for its risks and its size.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.optimizer.advice.wish import GROUPINGS, LEAST_SECONDS, Wish
from queuetune.optimizer.parts import size_of
from queuetune.optimizer.preferences.misses import distances
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.simulator.analysis.losers import delays, groups_of, losses
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import MIN_JOBS_PER_USER, JobValues, job_values
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.sites.site import Site

LUCK = 0.2
"""Of a gain that the search found, since it tried many on these jobs. A plain move has none."""
_STRETCHES = 6
_QUIET = 0.25
"""Of today's figure. Added to both sides, it keeps a stretch with little at stake from deciding."""
_FOR_EACH_PART = 0.01
# Many points do little harm in most weeks, and starve large jobs in a rare busy one.
_FOR_THE_MOST_POINTS = 0.1
_FOR_A_BROKEN_BOUND = 0.25
# One user's wait swings further than everybody's, so the same factor is less of a sign.
_NEAR_A_GROUPS_BOUND, _NEAR_ANOTHER_BOUND = 0.3, 1.0


class Prospect(NamedTuple):
    """Each part is a logarithm of a factor on the goal. Lower is better, and today has 0."""

    gain: float
    """Over the stretches, and worse by a standard error."""
    risk: float
    """For coming over halfway to a bound on harm, in the jobs or in either half of them;
    and for the queues' points."""
    cost: float
    """For its parts, and for the bounds that it breaks."""

    @property
    def score(self) -> float:
        return sum(self)


HOPELESS = Prospect(0, 0, 100)


class Outlook:
    def __init__(self, today: Sequence[Run], wish: Wish, site: Site) -> None:
        self._wish, self._goal, scored = wish, Metric.parse(wish.goal), today[0].scored
        self._today, self._delays = today, delays(today, wish.delay)
        self._site = site
        self._members = {
            metric: groups_of(today[0].workload, who)[0][scored]
            for metric, who in GROUPINGS.items()
            if metric in {*wish.harm_bounds, *wish.preference.metrics}
        }
        own = self._figures(today)
        self._preference = wish.preference.against(dict.fromkeys((wish.today, TODAY), own))

    def of(
        self, config: Config, runs: Sequence[Run], known: Mapping[str, float] | None = None
    ) -> Prospect:
        """`runs` are on the first replicas. `known` has figures that such runs do not give."""
        before, after = self._delays[: len(runs)], delays(runs, self._wish.delay)
        gain = (
            self._gain(runs) if all(np.isfinite(x.finish[x.scored]).all() for x in runs) else None
        )
        if gain is None:
            return HOPELESS
        middle, bounds = before.shape[1] // 2, self._wish.bounds_on_delay
        windows = [slice(None), *([slice(middle), slice(middle, None)] if middle else [])]
        harms = [self._harms(before[:, rows], after[:, rows], rows) for rows in windows]
        risk = sum(
            (_NEAR_A_GROUPS_BOUND if metric in GROUPINGS else _NEAR_ANOTHER_BOUND)
            * max(math.log(each[metric][0] / math.sqrt(most)), 0)
            for each in harms
            for metric, most in bounds.items()
        )
        sure = {metric: ratios[1] for metric, ratios in harms[0].items()}
        misses = [math.log(sure[metric] / most) for metric, most in bounds.items()]
        if self._preference.bounds:
            figures = {**(known or {}), **sure, **self._figures(runs)}
            misses.append(float(distances(self._preference, FigureTable.of({0: figures}))[0]))
        broken = sum(_FOR_A_BROKEN_BOUND + miss for miss in misses if miss > 0)
        risk = risk / len(harms) + _FOR_THE_MOST_POINTS * self._strength(config)
        return Prospect(gain, risk, broken + _FOR_EACH_PART * size_of(config))

    def _strength(self, config: Config) -> float:
        """How much of what waiting and fair-share can give it takes to make up for one's queue."""
        rule = config.applied_to(self._site).priority
        if len(config.queues) == 1 or not rule.age + rule.fair_share:
            return 0.0
        points = config.queue_points(self._site)
        return min((max(points) - min(points)) / (rule.age + rule.fair_share), 1)

    def _gain(self, runs: Sequence[Run]) -> float | None:
        """None if no job counts for the goal."""
        before, after = self._by_stretch(self._today[: len(runs)]), self._by_stretch(runs)
        if not (counted := np.isfinite(before + after)).any():
            return None
        quantity = self._goal.quantity
        floor = LEAST_SECONDS if quantity.unit == "seconds" else 1e-3
        cushion = _QUIET * before[counted].mean() + floor
        gains = quantity.sign * np.log((after + cushion) / (before + cushion))[counted]
        return float(gains.mean() + gains.std() / math.sqrt(max(len(gains) - 1, 1)))

    def _by_stretch(self, runs: Sequence[Run]) -> Floats:
        sides = np.array([job_values(run, self._goal.base, self._wish.short) for run in runs])
        return np.array(
            [
                JobValues(part[:, 0].ravel(), part[:, 1].ravel()).figure(self._goal.measure or "")
                for part in np.array_split(sides, _STRETCHES, axis=2)
            ]
        )

    def _harms(self, before: Floats, after: Floats, rows: slice) -> dict[str, tuple[float, float]]:
        """Each figure over today's: as it may well be, and as the advice would state it."""
        found = dict.fromkeys(self._members, (1.0, 1.0))
        # In a lone run, some user always seems to lose.
        for metric, member in self._members.items() if len(before) > 1 else ():
            each = losses(member[rows], before, after)
            counted = (each.jobs >= MIN_JOBS_PER_USER, each.loses)
            likely, sure = (float(each.low[kept].max(initial=1)) for kept in counted)
            found[metric] = likely, sure
        for metric in self._wish.bounds_on_delay.keys() - GROUPINGS:
            measure = Metric.parse(metric).measure or ""
            was, now = (JobValues.whole(side.ravel()).figure(measure) for side in (before, after))
            found[metric] = (max(now - LEAST_SECONDS, 1) / max(was, LEAST_SECONDS),) * 2
        return found

    def _figures(self, runs: Sequence[Run]) -> dict[str, float]:
        """Those that the operator bounds and these runs give, as means over them."""
        figures = {}
        for metric in (Metric.parse(bound.metric) for bound in self._wish.preference.bounds):
            if metric.measure:
                each = (job_values(run, metric.base, self._wish.short) for run in runs)
                figures[metric.name] = float(np.mean([x.figure(metric.measure) for x in each]))
        return {name: value for name, value in figures.items() if math.isfinite(value)}
