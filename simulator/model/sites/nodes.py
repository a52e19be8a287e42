"""A site's nodes, and the times at which they are not to be had."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from queuetune.base.value import Value, is_empty, is_none
from queuetune.simulator.model.names import MAX_GPUS
from queuetune.simulator.model.sites.bounds import MAX_LISTED, MAX_PARTITIONS
from queuetune.simulator.model.sites.field_types import Count, Cpus, Memory, Moment, Name

MAX_NODES = 100_000


class NodeGroup(Value):
    """Nodes that are all alike."""

    count: int = Field(default=1, ge=1, le=MAX_NODES)
    gpus: int = Field(ge=0, le=MAX_GPUS)
    """On each node, as are `cpus` and `memory`."""
    cpus: Cpus | None = Field(default=None, gt=0, exclude_if=is_none)
    """Left out, CPUs hold no job back. The same goes for `memory`."""
    memory: Memory | None = Field(default=None, gt=0, exclude_if=is_none)
    type: Name | None = None
    """Left out, the nodes take jobs of any GPU type."""
    partitions: tuple[Name, ...] = Field(default=(), max_length=MAX_PARTITIONS)
    """Left out, the nodes take jobs of any partition."""
    reservations: tuple[Name, ...] = Field(default=(), max_length=MAX_LISTED, exclude_if=is_empty)
    """The names of those that take these nodes."""

    @model_validator(mode="after")
    def _check_use(self) -> Self:
        if not (self.gpus or self.cpus):
            raise ValueError("nodes with no `gpus` need `cpus`, for the jobs that run there")
        return self


class Elsewhere(Value):
    """The cluster's nodes that the site leaves out, since no GPU job competes for them."""

    nodes: Count = 0
    cpus: Cpus = 0


class Outage(Value):
    """No job starts from its beginning until its end. Running jobs go on."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    start: Moment = Field(alias="from")
    until: Moment

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.until <= self.start:
            raise ValueError("`until` must be later than `from`")
        return self


class Reservation(Outage):
    """Capacity that no ordinary job may hold. A job starts only if it ends before, or fits beside.

    It takes the nodes that list its name; or else so many GPUs anywhere; or else everything.
    """

    name: Name | None = None
    gpus: int | None = Field(default=None, ge=1, le=MAX_GPUS)
