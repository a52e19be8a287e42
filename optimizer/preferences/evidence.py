"""All that a query is answered from."""

from dataclasses import dataclass, field

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.base.errors import InputError
from queuetune.optimizer.front import BaselinePoint
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.simulator.analysis.metric_names import PER_JOB, STORED_MEASURES, Metric


@dataclass(frozen=True)
class Evidence:
    """A study's figures at one moment."""

    has_holdout: bool
    searched: FigureTable = field(default_factory=FigureTable)
    held_out: FigureTable = field(default_factory=FigureTable)
    """Only the points that were measured on the held-out jobs."""
    front: tuple[int, ...] = ()
    baselines: tuple[BaselinePoint, ...] = ()

    def rows(self, ids: object) -> Flags:
        """Which rows of `searched` hold these points."""
        return np.isin(self.searched.ids, np.asarray(ids, np.int64))

    def complete(self) -> Flags:
        """Which points have all the figures that `best` must have."""
        if not self.has_holdout:
            return self.searched.exact
        return self.searched.exact & self.rows(self.held_out.ids[self.held_out.exact])

    def stored_metric(self, text: str) -> str:
        """The full name of a metric that the study stores."""
        metric = Metric.parse("_".join(text.split()))
        alias = {"p0": "min", "p100": "max"}.get(metric.measure or "", metric.measure)
        for name in (metric.name, Metric(metric.base, alias).name):
            if name in self.searched.columns:
                return name
        stored = [Metric.parse(name) for name in sorted(self.searched.columns)]
        if measures := {each.measure or "" for each in stored if each.base == metric.base}:
            usual = [measure for measure in STORED_MEASURES if measure in measures]
            raise InputError(
                f"This study does not store {metric.name}. Its measures of {metric.base} are "
                f"{', '.join([*usual, *sorted(measures - set(usual))])}. To get another, make it "
                "an objective of a new study."
            )
        bases = sorted({each.base for each in stored}, key=lambda base: (base not in PER_JOB, base))
        raise InputError(f"This study does not store {metric.name}. It has {', '.join(bases)}.")

    def offered_range(self, metric: str) -> tuple[float, float]:
        """The lowest and highest value on the front; failing that, of any point."""
        values = self.searched.column(metric)
        on_front = values[self.rows(self.front) & ~np.isnan(values)]
        offered = on_front if len(on_front) else values
        return float(np.nanmin(offered)), float(np.nanmax(offered))
