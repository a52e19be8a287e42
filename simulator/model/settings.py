"""The cluster and the frictions that a workload is simulated under."""

from functools import lru_cache
from typing import Any, Self

from pydantic import Field, model_validator

from queuetune.base.value import Value, is_none
from queuetune.simulator.model.config import ConfigFile
from queuetune.simulator.model.names import (
    MAX_GPUS,
    MAX_SECONDS,
    Estimates,
    Mode,
    NoiseModel,
    Target,
    TooWide,
)
from queuetune.simulator.model.sites.installed import MAX_EARLIER, Installation
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload


@lru_cache(maxsize=16)
def _pool(gpus: int) -> Site:
    return Site(gpus=gpus)


class PoolInstallation(Installation):
    config: ConfigFile


class InForce(PoolInstallation):
    """The configuration that a pool runs."""

    earlier: tuple[PoolInstallation, ...] = Field(default=(), max_length=MAX_EARLIER)
    """Those before it, oldest first."""


class Settings(Value):
    """Everything but the workload and the policy that decides a run's result."""

    gpus: int = Field(ge=1, le=MAX_GPUS)
    """The size of the cluster. With a site it may be left out."""
    mode: Mode | None = None
    """Left out: elastic if the workload has speed-up curves and the target resizes jobs."""
    estimates: Estimates | None = None
    """What the scheduler knows of run times. Left out: limit if the trace has any, else exact."""
    predict_on: Estimates | None = None
    """What predictions know. Left out: `estimates`, or learned where that defaulted to limit."""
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
    site: Site | None = Field(default=None, exclude_if=is_none)
    """The cluster as it runs today. Left out, the GPUs are one pool with no rules of its own."""
    in_force: InForce | None = Field(default=None, exclude_if=is_none)
    """With no site: our own queues, which `today` then stands for."""

    @model_validator(mode="before")
    @classmethod
    def _size_from_site(cls, data: Any) -> Any:
        if not isinstance(data, dict) or isinstance(data.get("site"), str | None):
            return data
        site, gpus = Site.of(data["site"]), data.get("gpus")
        return {**data, "site": site, "gpus": site.total_gpus if gpus is None else gpus}

    @model_validator(mode="after")
    def _check_site(self) -> Self:
        if not isinstance(self.site, Site):
            return self
        if self.in_force:
            raise ValueError("`in_force` is for a pool. A site has its own `installed`")
        if self.gpus != self.site.total_gpus:
            raise ValueError(
                f"The site has {self.site.total_gpus} GPUs, not {self.gpus}. "
                "Leave out --gpus, or edit the site file"
            )
        if self.mode == "elastic":
            raise ValueError("A site never resizes jobs. Use --mode gang, or leave out --site")
        if self.target not in (None, self.site.scheduler):
            raise ValueError(
                f"The site runs {self.site.scheduler}, not {self.target}. Leave out --target"
            )
        return self

    @model_validator(mode="after")
    def _check_router_has_estimates(self) -> Self:
        if self.estimates == "learned" and self.target is not None:
            raise ValueError(
                f"The router for {self.target} sees only what a job states, so it cannot schedule "
                "on learned run times. Use --estimates limit with --predict-on learned"
            )
        return self

    @property
    def pooled(self) -> bool:
        """Whether the queues have the GPUs to themselves, and add to no scheduler's own rules."""
        return self.site is None

    @property
    def cluster(self) -> Site:
        """A pool is the simplest site."""
        return self.site or _pool(self.gpus)

    @property
    def scheduler(self) -> Target | None:
        """Whose rules hold. With none, they are those of ideal WFQ."""
        return self.site.scheduler if self.site else self.target

    def resolved(self, workload: Workload) -> Self:
        """These settings with the defaults that depend on the workload filled in."""
        resizes = self.pooled and self.target in (None, "volcano")
        mode = self.mode or ("elastic" if workload.speedups and resizes else "gang")
        on_limits = self.estimates is None and workload.has_limits
        estimates = self.estimates or ("limit" if on_limits else "exact")
        predict_on = self.predict_on or ("learned" if on_limits else estimates)
        return self.replace(mode=mode, estimates=estimates, predict_on=predict_on)
