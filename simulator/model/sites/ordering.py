"""The order in which Slurm tries waiting jobs: priority and backfill."""

from typing import Literal

from pydantic import Field

from queuetune.base.value import Value
from queuetune.simulator.model.sites.field_types import Count, Span, Weight
from queuetune.simulator.model.sites.setting_table import settings_under


class Priority(Value):
    """Slurm's multifactor priority. With no weights, jobs go in order of arrival."""

    age: Weight = 0
    max_age: Span = Field(default=7 * 86_400, gt=0)
    """The wait at which a job has all of the `age` points."""
    fair_share: Weight = 0
    half_life: Span = 7 * 86_400
    """Of past use. With 0 it is never forgotten."""
    size: Weight = 0
    """For the mean of a job's parts of the cluster's nodes and of its CPUs, or else GPUs."""
    favor_small: bool = False
    gpus: Weight = 0
    """For a job's part of its partition's GPUs."""
    qos: Weight = 0
    partition: Weight = 0
    period: Span = Field(default=300, ge=1)
    """How often ages and fair-share are worked out afresh."""

    @property
    def weights(self) -> dict[str, float]:
        rows = settings_under("priority").items()
        return {name: getattr(self, name) for name, row in rows if row.unit == "points"}


class BackfillRules(Value):
    """Which jobs may start ahead of a blocked one."""

    enabled: bool = True
    reservations: Count | Literal["all"] = "all"
    """How many blocked jobs of each partition are promised a start that no other job may delay."""
    window: Span = 86_400
    """A job that would start later than this from now gets no reservation."""
    depth: int = Field(default=500, ge=1, le=1_000_000)
    """How many waiting jobs are tried."""
