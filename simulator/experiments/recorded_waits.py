"""How the simulated waits compare with those that the real scheduler gave."""

from collections.abc import Mapping, Sequence

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.analysis.stability import width_classes
from queuetune.simulator.experiments.comparison import WaitCheck, Waits
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload

# Real schedulers take seconds to start a job even on an empty cluster.
_NEGLIGIBLE_SECONDS = 60


def check_waits(
    workload: Workload, runs: Mapping[str, Run], plausible: Sequence[str]
) -> WaitCheck | None:
    """None if the trace records no start times. Only a `plausible` policy can be the closest."""
    scored = ~workload.background
    known = np.isfinite(workload.recorded_start) & scored
    starts = {name: x.start for name, x in runs.items() if np.isfinite(x.start[scored]).all()}
    if not known.any() or not starts:
        return None
    classes, names = width_classes(workload.gpus[known])

    def waits(start: Floats) -> Waits:
        seconds = np.maximum(start - workload.submit_time, 0)[known]
        by_width = np.bincount(classes, seconds) / np.bincount(classes)
        return Waits(
            mean=seconds.mean(),
            percentiles=np.percentile(seconds, np.arange(101)).tolist(),
            mean_by_width=dict(zip(names, by_width.tolist(), strict=True)),
        )

    recorded = waits(workload.recorded_start)
    simulated = {name: waits(start) for name, start in starts.items()}

    def distance(name: str) -> float:
        ours, theirs = (
            np.add(side.percentiles, _NEGLIGIBLE_SECONDS) for side in (simulated[name], recorded)
        )
        return float(np.abs(np.log(ours / theirs)).mean())

    return WaitCheck(
        jobs=int(known.sum()),
        recorded=recorded,
        simulated=simulated,
        closest=min([name for name in plausible if name in simulated] or simulated, key=distance),
    )
