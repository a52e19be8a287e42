"""The cluster and the frictions that a workload is simulated under."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import Field

from queuetune.base.value import Value
from queuetune.simulator.model.names import Estimates, Mode, NoiseModel, Target, TooWide

if TYPE_CHECKING:
    from queuetune.simulator.model.workload import Workload

MAX_GPUS = 1_000_000
MAX_SECONDS = 1e12


class Settings(Value):
    """Everything but the workload and the policy that decides a run's result."""

    gpus: int = Field(ge=1, le=MAX_GPUS)
    """The size of the cluster."""
    mode: Mode | None = None
    """Left out: elastic if the workload has speed-up curves and the target resizes jobs."""
    estimates: Estimates | None = None
    """What the scheduler knows of run times. Left out: limit if the trace has any, else exact."""
    predict_on: Estimates | None = None
    """What predictions know. Left out: `estimates`, or history where that defaulted to limit."""
    sigma: float = Field(default=1.0, ge=0, le=5)
    """The spread of noisy estimates: the standard deviation of their logarithm."""
    noise_model: NoiseModel = "mean"
    """Whether noisy estimates are right in the mean or in the median."""
    noise_seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds noisy estimates, unless the trace has its own `noise` column."""
    restart_cost: float = Field(default=0.0, ge=0, le=MAX_SECONDS)
    """Seconds at full width that a job owes after each preemption."""
    checkpoint_interval: float | None = Field(default=None, ge=1e-6, le=MAX_SECONDS)
    """Seconds of progress between checkpoints. Left out, a preemption loses no progress."""
    lease: float = Field(default=600.0, ge=1e-3, le=MAX_SECONDS)
    """Seconds after which themis decides again."""
    too_wide: TooWide = "error"
    """What to do, in gang mode, with a job wider than the cluster."""
    target: Target | None = None
    """Run configurations under this scheduler's rules instead of ideal WFQ."""

    def resolved(self, workload: Workload) -> Self:
        """These settings with the defaults that depend on the workload filled in."""
        resizes = self.target in (None, "volcano")
        mode = self.mode or ("elastic" if workload.speedups and resizes else "gang")
        on_limits = self.estimates is None and workload.has_limits
        estimates = self.estimates or ("limit" if on_limits else "exact")
        predict_on = self.predict_on or ("history" if on_limits else estimates)
        return self.replace(mode=mode, estimates=estimates, predict_on=predict_on)
