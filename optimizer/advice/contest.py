"""Holding configurations against today's policy and a wish, on replicas of one set of jobs."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from queuetune.base.cores import on_all_cores
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.preferences.evidence import Baselines, need_predictions
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.analysis.gains import PairedGain, paired_gains
from queuetune.simulator.analysis.intervals import block_intervals
from queuetune.simulator.analysis.losers import Grouping, GroupWait, group_waits
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY, SHORT_WAIT, Metric
from queuetune.simulator.analysis.metrics import job_values
from queuetune.simulator.experiments.replicas import Replicas, mean_figures
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator


@dataclass(frozen=True)
class Contestant:
    runs: list[Run]
    """One for each replica; likewise `verdicts`."""
    verdicts: list[Verdict]
    figures: dict[str, float]
    """Means over the replicas, with the metrics that are measured against today."""
    groups: dict[Grouping, list[GroupWait]]

    @property
    def evicts(self) -> bool:
        return any(run.preemptions.any() for run in self.runs)


class Contest:
    """`budget` is for each policy's predictions, which are made only if `metrics` need them."""

    def __init__(
        self,
        simulator: Simulator,
        wish: Wish,
        baselines: Baselines,
        budget: int | None,
        metrics: Collection[str] = (),
    ) -> None:
        self.replicas, self.wish = Replicas(simulator), wish
        self._metrics = sorted({*metrics, *wish.preference.metrics} - set(AGAINST_TODAY))
        self._budget = budget if need_predictions(self._metrics) else None
        runs = self.replicas.run(wish.today, self._budget)
        self.today = self._entry(runs, runs)
        replayed = dict.fromkeys((wish.today, TODAY), self.today.figures)
        self.preference = wish.preference.against({**baselines, **replayed})

    def enter(self, policy: Policy) -> Contestant:
        return self._entry(self.today.runs, self.replicas.run(policy, self._budget))

    def gain(self, entry: Contestant, over: Contestant | None = None) -> PairedGain | None:
        """On the goal, over today or another entry. None if some job never finished."""
        goal = self.wish.goal
        return paired_gains((over or self.today).runs, entry.runs, [goal], self.wish.short).get(
            goal
        )

    def surely_meets(self, entry: Contestant) -> bool:
        """Whether it does at both ends of its intervals, and so probably will on later jobs."""
        # A relative bound moves with the load, so the load's noise does not endanger it.
        fixed = {bound.metric for bound in self.wish.preference.bounds if not bound.relative}
        fixed -= set(AGAINST_TODAY)
        intervals = [block_intervals(run, fixed) for run in entry.runs] if fixed else []
        known = fixed.intersection(*intervals)
        ends = (
            {name: fmean(each[name][end] for each in intervals) for name in known} for end in (0, 1)
        )
        return all(self.preference.met_by(entry.figures | end) for end in ends)

    def beyond_noise(self, gain: PairedGain | None) -> bool:
        lower = self.wish.quantity.sign > 0
        return gain is not None and (gain.high < 1 if lower else gain.low > 1)

    def _entry(self, today: list[Run], runs: list[Run]) -> Contestant:
        # The replicas differ too little to need a yardstick for stability each.
        measured = on_all_cores(lambda x: self.replicas.original.measure(x, self._metrics), runs)
        figures = mean_figures(measured)
        for metric in map(Metric.parse, figures):
            if metric.base == SHORT_WAIT and metric.measure:
                each = (job_values(run, SHORT_WAIT, self.wish.short) for run in runs)
                figures[metric.name] = fmean(x.figure(metric.measure) for x in each)
        groups = {who: group_waits(today, runs, who, self.wish.delay) for who in get_args(Grouping)}
        for who, waits in groups.items():
            ratios = (group.low for group in waits if group.loses)
            figures[f"worst_{who}_wait_ratio"] = max(ratios, default=1.0)
        return Contestant(runs, [each.verdict for each in measured], figures, groups)
