"""Jobs grouped by demand function, and the tables that the kernels look them up in."""

import numpy as np

from queuetune.base.arrays import Floats, Texts
from queuetune.simulator.model.routing import SCALING_TOLERANCE
from queuetune.simulator.model.speedups import Speedups

# A search mostly varies other genes than the thresholds.
_REMEMBERED_CAPS = 256


class Kinds:
    """The distinct pairs of width and curve among some jobs, narrowest first."""

    def __init__(self, gpus: Floats, models: Texts, speedups: Speedups) -> None:
        curves = list(speedups.values())
        linear = len(curves)
        curve_of_job = np.full(len(gpus), linear)
        for index, model in enumerate(speedups):
            curve_of_job[models == model] = index
        widths, width_of_job = np.unique(gpus, return_inverse=True)
        pairs, of_job = np.unique(width_of_job * (linear + 1) + curve_of_job, return_inverse=True)
        self.of_job = of_job.astype(np.int32)
        self.gpus: Floats = widths[pairs // (linear + 1)]
        self.curve = pairs % (linear + 1)

        self.points = max(map(len, curves), default=1)
        self.table = np.full((linear + 1, self.points + 2), np.nan)
        """A row for each curve, s(0), s(1) … and level to the end; then NaN, for linear jobs."""
        for index, curve in enumerate(curves):
            self.table[index] = np.pad((0.0, *curve), (0, self.points + 1 - len(curve)), "edge")
        self.curve_start = np.where(
            curve_of_job == linear, -1, curve_of_job * self.table.shape[1]
        ).astype(np.int32)
        self.superlinear = bool(np.any(self.table[:, 2:] > 2 * self.table[:, 1:-1]))
        efficiency = self.table[:-1, 1:-1] / np.arange(1, self.points + 1)
        self._lowest_efficiency = np.minimum.accumulate(efficiency, axis=1)
        self._known_caps: dict[tuple[float, float], Floats] = {}

    def caps(self, min_efficiency: float, step: float) -> Floats:
        """Each kind's cap, with a column for each threshold that changes some cap."""
        caps = self._known_caps.get((min_efficiency, step))
        if caps is None:
            if len(self._known_caps) >= _REMEMBERED_CAPS:
                self._known_caps.clear()
            caps = self._known_caps[min_efficiency, step] = self._find_caps(min_efficiency, step)
        return caps

    def _find_caps(self, min_efficiency: float, step: float) -> Floats:
        thresholds = np.arange(min_efficiency, SCALING_TOLERANCE * 2, -step) - SCALING_TOLERANCE
        efficient = np.sum(self._lowest_efficiency[:, :, None] >= thresholds, axis=1)
        # Past its last point a curve is level, so its efficiency keeps falling as 1/n.
        beyond = np.floor(self.table[:-1, -1:] / thresholds)
        widest = np.where(efficient == self.points, np.maximum(beyond, self.points), efficient)
        widest = np.vstack([np.maximum(widest, 1), np.full(len(thresholds), np.inf)])[self.curve]
        gpus = self.gpus[:, None]
        caps = np.hstack([np.where(widest >= np.floor(gpus), gpus, widest), gpus])
        changed = np.any(np.diff(caps, axis=1, prepend=0) != 0, axis=0)
        return np.ascontiguousarray(caps[:, changed])
