"""What every reader hands over: the rows of a trace, usable or not, and only the fields we use."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts


class Gpus(NamedTuple):
    amount: float
    type: str = ""


def total_gpus(parts: Iterable[Gpus]) -> Gpus:
    """They have a type only if all have the same."""
    held = [part for part in parts if part.amount]
    types = {part.type for part in held}
    return Gpus(sum(part.amount for part in held), types.pop() if len(types) == 1 else "")


class Stint(NamedTuple):
    """A time in which a job is known to have held GPUs. An end of NaN means that it still does."""

    start: float
    end: float
    gpus: float


class JobRow(NamedTuple):
    """One row, for the readers that go row by row. `JobRows` explains the fields."""

    place: int
    job_id: str
    submit: float
    gpus: float
    start: float
    end: float
    duration: float = math.nan
    eligible: float = math.nan
    time_limit: float = math.nan
    user: str = ""
    name: str = ""
    partition: str = ""
    queue: str = ""
    cluster: str = ""
    account: str = ""
    qos: str = ""
    gpu_type: str = ""
    nodes: float = math.nan
    priority: float = math.nan
    array: str = ""
    array_throttle: float = math.nan
    after: str = ""
    paused: float = 0.0
    stints: tuple[Stint, ...] | None = None


@dataclass(frozen=True)
class JobRows:
    """Times and lengths are seconds. An unknown number is NaN, and unknown text is empty."""

    place: Ints
    job_id: Texts
    submit: Floats
    gpus: Floats
    start: Floats
    end: Floats
    duration: Floats
    """Where it is unknown, end minus start minus `paused` is used."""
    eligible: Floats
    time_limit: Floats
    user: Texts
    name: Texts
    started: Flags
    ended: Flags
    partition: Texts
    queue: Texts
    """Stands in for the partition in filters and summaries, but has no nodes of its own."""
    cluster: Texts
    account: Texts
    qos: Texts
    gpu_type: Texts
    nodes: Floats
    priority: Floats
    array: Texts
    array_throttle: Floats
    after: Texts
    model: Texts | None = None
    noise: Floats | None = None
    paused: Floats | float = 0.0
    """Time back in the queue after the first start."""
    stints: NDArray[np.object_] | None = None
    """For each job that did not run in one piece from its start; None for the others."""
    background: Flags | bool = False
    """Whether the file itself says that the job is not to be scored."""
    is_work: bool = False
    """Whether `duration` is the run time on one GPU."""
    stated_gpus: float | None = None
    """The size of the cluster, if the file gives it."""

    @classmethod
    def from_rows(cls, rows: Sequence[JobRow]) -> Self:
        kinds = {int: np.int64, float: np.float64}
        columns: dict[str, Any] = {
            name: np.fromiter((row[index] for row in rows), kinds.get(kind, object), len(rows))
            for index, (name, kind) in enumerate(JobRow.__annotations__.items())
        }
        return cls(**columns, started=~np.isnan(columns["start"]), ended=~np.isnan(columns["end"]))

    def take(self, rows: Flags) -> Self:
        columns = ((field.name, getattr(self, field.name)) for field in fields(self))
        kept: dict[str, Any] = {name: column[rows] for name, column in columns if np.ndim(column)}
        return replace(self, **kept)
