"""A study's results as they are shown: points, baselines and the front."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from queuetune.base.arrays import Floats
from queuetune.base.value import Value
from queuetune.optimizer.findings import Progress
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict, ruled_out_by
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.model.config import ConfigFile
from queuetune.simulator.model.names import Target
from queuetune.simulator.wording import STOCK_BASELINES

_LABELS = {"fastest": "lowest JCT", "balanced": "best balance", "predictable": "most predictable"}
_KINDS = {"jct": "fastest", "schederr": "predictable", "prederr": "predictable"}
_MOST_NAMED = 3
_FEWEST_FOR_A_FRONT = 10
ALL_RULED_OUT = (
    "Every point breaks the stability constraint, so none can be recommended: some jobs wait "
    "longer and longer. Add GPUs, lower the load, or try a scheduler that reserves GPUs for large "
    "jobs."
)
# The field of the held-out jobs' Evaluation that each of these fields of Figures holds.
_HELD_OUT = {"holdout": "metrics"} | {
    f"holdout_{own}": own for own in ("verdict", "exact", "intervals", "standard_errors")
}


class Figures(Evaluation):
    """How one policy did on the searched jobs, and on the held-out ones."""

    holdout: dict[str, float] | None = None
    """The same metrics on the held-out jobs, if they were measured."""
    holdout_verdict: Verdict | None = None
    holdout_exact: bool | None = None
    holdout_intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)
    holdout_standard_errors: dict[str, float] = Field(default_factory=dict)

    @property
    def holdout_evaluation(self) -> Evaluation | None:
        fields = {own: getattr(self, name) for name, own in _HELD_OUT.items()}
        return Evaluation(**fields) if self.holdout_verdict else None

    @property
    def ruled_out(self) -> Verdict | None:
        """The verdict, on either part, for which this policy must not be recommended."""
        return ruled_out_by(self.verdict, self.holdout_verdict)


class Point(Figures):
    """One configuration that a study evaluated."""

    id: int
    """Unique in the database. `export` takes it."""
    study: int
    config: ConfigFile
    target: Target | None = None
    """The scheduler whose rules the figures follow, or null for ideal WFQ."""
    on_front: bool = False


class BaselinePoint(Figures):
    """A standard policy, measured like the study's points."""

    name: str


class Front(Value):
    """The points that no other beats on every objective, and the baselines to hold them against."""

    study: int
    objectives: tuple[str, ...]
    front: tuple[Point, ...]
    """Best first on the first objective."""
    baselines: tuple[BaselinePoint, ...]
    highlights: dict[str, int]
    """The ids of the points with the lowest JCT (`fastest`), the best balance (`balanced`) and, if
    that is an objective, the least error (`predictable`). Where JCT or the error is no objective,
    the best on another one is there too, under its metric's name.

    It is empty if no point can be recommended, and `notices` then says why.
    """
    trust: Trust | None = None
    """How well the simulator matches the recorded waits. Null until the search has checked."""
    reference: str | None = None
    """The baseline to state gains against: `today`, or the best stable one that schedulers run."""
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Those of the notices that bear on choosing a point."""

    @property
    def labels(self) -> dict[str, str]:
        """The words for each of the highlights that bears on the objectives."""
        shown = ("balanced", *_ends(self.objectives))
        return {kind: _label(kind) for kind in self.highlights if kind in shown}


def figures_of(evaluation: Evaluation, holdout: Evaluation | None) -> dict[str, Any]:
    """The fields of Figures."""
    later = {name: getattr(holdout, own) for name, own in _HELD_OUT.items() if holdout}
    return dict(evaluation) | later


def cost(metric: str, figures: Figures) -> float:
    """A metric's value, signed so that lower is better; infinite if it was not measured."""
    value = figures.metrics.get(metric)
    return np.inf if value is None else Metric.parse(metric).quantity.sign * value


def highlights(points: Sequence[Point], objectives: Sequence[str]) -> dict[str, int]:
    """The ids of the points worth a first look. One point may be several of them.

    The best balance is the point nearest to the ideal, which has every objective at its best.
    """
    sound = [point for point in points if not point.ruled_out]
    # Until the front is checked on the held-out jobs, there are only unchecked points to show.
    checked = any(point.holdout_verdict for point in points)
    points = [point for point in sound if point.holdout_verdict or not checked]
    if not points:
        return {}
    costs = np.array([[cost(name, point) for name in objectives] for point in points])
    distance = _distance_from_ideal(costs, objectives)

    def best(metric: str) -> int:
        values = np.array([cost(metric, point) for point in points])
        return points[int(np.lexsort((distance, values))[0])].id

    ends = {kind: best(metric) for kind, metric in _ends(objectives).items()}
    return {"fastest": best("avg_jct"), "balanced": points[int(np.argmin(distance))].id} | ends


def _ends(objectives: Sequence[str]) -> dict[str, str]:
    """The objectives whose best point is named, by its key among the highlights."""
    kinds: dict[str, str] = {}
    for name in objectives:
        kinds.setdefault(_KINDS.get(Metric.parse(name).base, name), name)
    usual_first = sorted(kinds, key=lambda kind: kind not in _LABELS)
    return {kind: kinds[kind] for kind in usual_first[: _MOST_NAMED - 1]}


def _label(kind: str) -> str:
    if kind in _LABELS:
        return _LABELS[kind]
    metric = Metric.parse(kind)
    most, least = ("most", "fewest") if metric.quantity.unit == "count" else ("highest", "lowest")
    return f"{most if metric.quantity.higher_is_better else least} {metric.label}"


def too_few_tried(options: SearchOptions, progress: Progress | None) -> bool:
    """Whether the budget ended a search before it had tried enough to make a front."""
    if progress is None or options.max_queues == 1 or progress.stopped_by in (None, "stall"):
        return False
    return progress.evaluations < _FEWEST_FOR_A_FRONT


def reference(baselines: Sequence[BaselinePoint]) -> BaselinePoint | None:
    """What the cluster runs today, or else the fastest stable policy that it could be running."""
    if today := next((each for each in baselines if each.name == "today"), None):
        return today
    usable = [each for each in baselines if each.name in STOCK_BASELINES and not each.ruled_out]
    return min(usable, key=lambda each: cost("avg_jct", each), default=None)


def _distance_from_ideal(costs: Floats, objectives: Sequence[str]) -> Floats:
    scaled = np.nan_to_num(costs)
    for column, name in enumerate(objectives):
        quantity = Metric.parse(name).quantity
        # One far-off end, such as FIFO's JCT, would make all other differences look like none.
        if quantity.unit in ("seconds", "percent") and not quantity.higher_is_better:
            scaled[:, column] = np.log1p(np.maximum(scaled[:, column], 0))
    span = np.ptp(scaled, axis=0)
    scaled = (scaled - scaled.min(axis=0)) / np.where(span > 0, span, 1)
    return np.asarray(np.linalg.norm(scaled, axis=1))
