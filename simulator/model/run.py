"""The per-job record of one simulation. Metrics are derived from it afterwards."""

from dataclasses import dataclass

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.workload import Workload


@dataclass(frozen=True, eq=False)
class Run:
    """One row for each job of `workload`. Times are seconds on the trace's clock."""

    workload: Workload
    policy: str | Config
    in_force: str | Config
    """The policy, with any installed queues that it keeps."""
    scored: slice | Ints
    """The rows that metrics count. The run ends when they have, so others may be unfinished."""
    queue: Ints
    start: Floats
    """The first start; infinite if the job never started."""
    finish: Floats
    """Infinite if the job never finished."""
    predicted_finish: Floats
    """The prediction made on arrival; NaN for a job that was not predicted."""
    informed_finish: Floats
    """The same for a prediction that knows the true run times."""
    prediction_weight: Floats
    """How many jobs this job's prediction stands for: 1, more in a sample, 0 if it has none."""
    fair_finish: Floats
    preemptions: Ints
    wasted_gpu_seconds: Floats
    """GPU time spent on restarts and on repeating lost progress."""
    utilization: float
    """The part of the cluster in use, from the first scored arrival to the last scored finish."""
    effort: int
    """A repeatable measure of the run's cost: roughly, how many times a job was looked at."""
    seconds: float
    """Wall time of the run and its predictions."""

    @property
    def scored_count(self) -> int:
        return len(self.start[self.scored])

    @property
    def queue_names(self) -> list[str]:
        if isinstance(self.in_force, Config):
            return [queue.name for queue in self.in_force.queues]
        return [self.in_force]
