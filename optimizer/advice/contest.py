"""Holding configurations against today's policy and a preference, on one set of jobs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from queuetune.optimizer.front import BaselinePoint
from queuetune.optimizer.preferences.evidence import Evidence, need_predictions
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.request import Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.optimizer.preferences.table import FigureTable, Row
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.gains import PairedGain, paired_gains
from queuetune.simulator.analysis.losers import worst_ratios
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY, Metric
from queuetune.simulator.experiments.measuring import run_within
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator

# A smaller gain is not worth a change of policy, however sure it is.
LEAST_GAIN, LEAST_SECONDS = 0.02, 60.0


@dataclass(frozen=True)
class Wish:
    """What the operator wants, and what the cluster runs today."""

    query: Query
    on_schederr: bool
    preference: Preference
    """As it reads on the searched jobs."""
    today: str

    @property
    def goal(self) -> str:
        """What must beat today. A whole-run goal cannot be paired, so JCT stands in for it."""
        metric = Metric.parse(self.preference.goal.metric)
        wanted = metric.quantity.higher_is_better == (self.preference.goal.direction == "maximize")
        return metric.name if metric.measure and wanted else "avg_jct"


@dataclass(frozen=True)
class Contestant:
    run: Run
    evaluation: Evaluation
    """With the metrics that are measured against today."""


class Contest:
    """`seconds` is for each run's predictions, which are made only if `metrics` need them."""

    def __init__(
        self,
        simulator: Simulator,
        wish: Wish,
        baselines: Mapping[str, Mapping[str, float]],
        seconds: float,
        metrics: Collection[str] = (),
    ) -> None:
        self.simulator, self.wish = simulator, wish
        self._metrics = sorted({*metrics, *wish.preference.metrics} - set(AGAINST_TODAY))
        self._seconds = seconds if need_predictions(self._metrics) else None
        run = self._run(wish.today)
        self.today = self._entry(run, run)
        figures = {**baselines, **dict.fromkeys((wish.today, TODAY), self.today.evaluation.metrics)}
        self._baselines = tuple(
            BaselinePoint(name=name, metrics=dict(metrics), verdict=self.today.evaluation.verdict)
            for name, metrics in figures.items()
        )

    def enter(self, policy: Policy) -> Contestant:
        return self._entry(self.today.run, self._run(policy))

    def gain(self, entry: Contestant, over: Contestant | None = None) -> PairedGain | None:
        """On the goal, over today or another entry. None if some job never finished."""
        goal = self.wish.goal
        return paired_gains((over or self.today).run, entry.run, [goal]).get(goal)

    def meets(self, entry: Contestant) -> bool:
        return self._met_by(entry.evaluation.metrics)

    def surely_meets(self, entry: Contestant) -> bool:
        """Whether it does at both ends of its intervals, and so probably will on later jobs."""
        figures, intervals = entry.evaluation.metrics, entry.evaluation.intervals
        # A relative bound moves with the load, so the load's noise does not endanger it.
        fixed = {bound.metric for bound in self.wish.preference.bounds if not bound.relative}
        return all(
            self._met_by(figures | {name: intervals[name][end] for name in fixed & set(intervals)})
            for end in (0, 1)
        )

    def beyond_noise(self, gain: PairedGain | None) -> bool:
        return gain is not None and (gain.low > 1 if self._higher_is_better else gain.high < 1)

    def matters(self, gain: PairedGain | None) -> bool:
        if gain is None:
            return False
        saved = (gain.today - gain.point) * (-1 if self._higher_is_better else 1)
        in_seconds = Metric.parse(self.wish.goal).quantity.unit == "seconds"
        return saved > max(LEAST_GAIN * gain.today, LEAST_SECONDS * in_seconds)

    @property
    def _higher_is_better(self) -> bool:
        return Metric.parse(self.wish.goal).quantity.higher_is_better

    def _met_by(self, figures: Mapping[str, float]) -> bool:
        if not self.wish.preference.metrics <= set(figures):
            return False
        table = FigureTable().updated({0: Row(figures, True, True)})
        evidence = Evidence(has_holdout=False, searched=table, baselines=self._baselines)
        here = resolve(self.wish.query, evidence, on_schederr=self.wish.on_schederr)
        return bool(here.matches(table)[0])

    def _run(self, policy: Policy) -> Run:
        if self._seconds is None:
            return self.simulator.run(policy, predict=False)
        return run_within(self.simulator, policy, self._seconds).run

    def _entry(self, today: Run, run: Run) -> Contestant:
        evaluation = self.simulator.measure(run, self._metrics, intervals=True)
        losses = (
            worst_ratios(today, run) if self.wish.preference.metrics & set(AGAINST_TODAY) else {}
        )
        return Contestant(run, evaluation.replace(metrics=evaluation.metrics | losses))


def with_today(evidence: Evidence, today: str) -> Evidence:
    """The study's figures, such that a preference can name `today` and bound losses.

    Losses are not stored, so until a point is simulated it is taken to have none.
    """
    no_losses = dict.fromkeys(AGAINST_TODAY, 1.0)
    ours = next(each for each in evidence.baselines if each.name == today)
    ours = ours.replace(name=TODAY, metrics=ours.metrics | no_losses)
    table = evidence.searched
    columns = {**table.columns, **dict.fromkeys(AGAINST_TODAY, np.zeros(len(table)))}
    others = (each for each in evidence.baselines if each.name != TODAY)
    return replace(evidence, searched=replace(table, columns=columns), baselines=(*others, ours))
