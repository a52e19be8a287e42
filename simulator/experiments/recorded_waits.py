"""How the simulated waits compare with those that the real scheduler gave."""

from collections.abc import Mapping, Sequence

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.analysis.stability import width_classes
from queuetune.simulator.experiments.comparison import WaitCheck, Waits
from queuetune.simulator.model.in_force import Era
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload

# Real schedulers take seconds to start a job even on an empty cluster.
_NEGLIGIBLE_SECONDS = 60


def check_waits(
    workload: Workload, runs: Mapping[str, Sequence[Run]], plausible: Sequence[str], era: Era
) -> WaitCheck | None:
    """None if the trace records no start times. Only a `plausible` policy can be the closest.

    Each policy has a run for each replica. Only the jobs of the present `era` ran under today's.
    """
    scored = ~workload.background
    known = np.isfinite(workload.recorded_start) & scored & era.holds_for(workload)
    starts = {name: np.array([run.start for run in some]) for name, some in runs.items()}
    starts = {name: start for name, start in starts.items() if np.isfinite(start[:, scored]).all()}
    if not known.any() or not starts:
        return None
    classes, names = width_classes(workload.gpus[known])

    def waits(start: Floats) -> Waits:
        seconds = np.maximum(start - workload.submit_time, 0)[:, known]
        by_width = np.bincount(classes, seconds.mean(axis=0)) / np.bincount(classes)
        return Waits(
            mean=seconds.mean(),
            percentiles=np.percentile(seconds, np.arange(101), axis=1).mean(axis=1).tolist(),
            mean_by_width=dict(zip(names, by_width.tolist(), strict=True)),
        )

    recorded = waits(workload.recorded_start[None])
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
