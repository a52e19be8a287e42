"""What an operator has decided about one cluster."""

import math
import re
import uuid
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from queuetune.base.errors import ConflictError, InputError
from queuetune.base.value import Value
from queuetune.scheduler.job import Demand
from queuetune.scheduler.site_terms import SiteTerms
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import in_force
from queuetune.simulator.model.names import MAX_GPUS, MAX_SECONDS, Mode, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.entitlements import PreemptMode
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import job_rules
from queuetune.simulator.model.speedups import Speedups

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"
_SIMULATED = ("gpus", "mode", "restart_cost", "checkpoint_interval", "target", "site")

Backend = Literal["advisory", "ray"]
Source = Literal["stated", "limit", "history", "learned"]
"""Where estimates come from: a job's duration or work, its time limit, its last two runs, or a
model of all the cluster's runs."""

ClusterGpus = Annotated[int, Field(ge=1, le=MAX_GPUS)]


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{name[:80]!r} cannot name a cluster. Use up to 63 letters, digits, dots, dashes and "
            "underscores, starting with a letter or a digit."
        )
    return name


class Expectation(Value):
    """What the study that found the configuration saw in simulation."""

    study: int
    point: int
    prederr: float | None
    """Null if predictions were too slow to simulate."""
    gpus: int | None = None
    """The size of the cluster in the study."""


class Regime(Value):
    """The settings that a switch of configuration may change, and that switching back restores."""

    config: Config
    expectation: Expectation | None
    mode: Mode
    estimates: Source
    predict_on: Source
    target: Target | None
    models: tuple[str, ...]
    """Those with a speed-up curve. New curves stay, since jobs may have come to use them."""


class ClusterSettings(Value):
    """Fixed until the operator changes them."""

    gpus: ClusterGpus
    mode: Mode
    config: Config
    backend: Backend = "advisory"
    estimates: Source = "stated"
    """What jobs are routed and scheduled on: their `duration` or `work`, their time limit, the last
    two runs of that user and name, or a model of all runs. One with none goes to the last queue."""
    predict_on: Source = "stated"
    """What predictions use."""
    restart_cost: float = Field(default=0.0, ge=0, le=MAX_SECONDS)
    """Seconds that a preempted job owes."""
    checkpoint_interval: float | None = Field(default=None, ge=1e-6, le=MAX_SECONDS)
    """Seconds between checkpoints; null if a preemption loses no progress."""
    grace_period: float = Field(default=30.0, ge=0, le=3600)
    """Ray: seconds from SIGTERM to SIGKILL."""
    target: Target | None = None
    """The scheduler whose rules the configuration runs under; null for ideal WFQ."""
    site: Site | None = None
    """Its size, nodes, caps and priority rule, under the configuration; null for one pool."""
    watched: str | None = None
    """The outside scheduler whose queue it mirrors. Such a cluster decides nothing."""
    keep_ended: float | None = Field(default=None, ge=1, le=MAX_SECONDS)
    """Seconds after which an ended job is deleted; null to keep them all."""
    private: bool = False
    """Whether a job is hidden from all but its own user and the operators."""


class ClusterSpec(ClusterSettings):
    """All that is stored of a cluster itself."""

    speedups: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    expectation: Expectation | None = None
    previous: Regime | None = None
    """What it ran before its last switch."""
    epoch: int = 0
    """Rises whenever earlier promises stop being evidence for later ones."""
    uid: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    """Tells this cluster's runners from any others on the same Ray."""

    @cached_property
    def curves(self) -> Speedups:
        return Speedups(self.speedups)

    @cached_property
    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in _SIMULATED})

    @cached_property
    def in_force(self) -> Config:
        """The configuration, with any of the site's installed queues that it keeps."""
        return in_force(self.config, self.settings)

    @cached_property
    def rules(self) -> Site:
        """The site as the configuration leaves it."""
        return self.config.applied_to(self.settings.cluster)

    @cached_property
    def terms(self) -> SiteTerms:
        return SiteTerms(self.rules)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.speedups)

    @property
    def regime(self) -> Regime:
        return Regime(**{name: getattr(self, name) for name in Regime.model_fields})

    @property
    def scheduler_name(self) -> str:
        """Of the watched scheduler, for a sentence."""
        names = {"slurm": "Slurm", "kueue": "Kueue", "other": "its scheduler"}
        return names.get(self.watched or "other", self.watched or "")

    def replace(self, **changes: Any) -> Self:
        # Iterating over the model would also give the cached properties.
        return self.parse(self.model_dump() | changes)

    def route(self, job: Demand, size: float | None) -> int:
        """The index of a job's queue, given its size in GPU-seconds if that is known."""
        if not job.gpus:
            return len(self.in_force.queues) - 1
        speedup = self.speedup(job.model, job.gpus)
        estimate = (size or 0) / (job.gpus if self.mode == "gang" else speedup)
        owner = (job.user, job.account, job.qos, job.partition)
        limit = job.time_limit or job_rules(self.rules, *owner).default_time
        return self.in_force.route(size, limit or estimate, job.gpus, speedup / job.gpus)

    def most_gpus(self, job: Demand, size: float | None) -> float:
        """The widest that the size and the change allow. A mirror takes what its queue has."""
        if self.mode == "elastic" or self.watched:
            return math.inf
        owner = (job.user, job.account, job.qos, job.partition)
        capped = job_rules(self.rules, *owner).most_gpus if self.config.site else math.inf
        return min(self.gpus, capped, self.in_force.most_gpus(self.gpus)[self.route(job, size)])

    def preemption_of(self, job: Demand) -> PreemptMode | None:
        """What would become of the job, if it can be preempted."""
        fate = self.terms.preempts and self.terms.of(job).fate
        return fate.mode if fate else None

    def planned_length(self, time_limit: float | None, estimate: float) -> float:
        """For how long a gang job must fit before a reservation, if it is to start."""
        return time_limit if self.watched and time_limit and time_limit < math.inf else estimate

    def speedup(self, model: str, gpus: float) -> float:
        if model not in self.speedups:
            return gpus
        curve = (0.0, *self.speedups[model])
        return float(np.interp(gpus, range(len(curve)), curve))


def check_mirrors(spec: ClusterSpec) -> None:
    if spec.watched and (spec.mode, spec.backend) != ("gang", "advisory"):
        raise ConflictError(
            "Only an advisory cluster in gang mode can mirror a queue, and this would not be one. "
            "Use another name."
        )
