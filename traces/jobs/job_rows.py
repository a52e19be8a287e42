"""What every reader hands over: the rows of a trace, usable or not, and only the fields we use."""

# ruff: noqa: RUF009 (`row` makes a dataclass field)

from collections import namedtuple
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.simulator.model.job_fields import JobColumns, row, rows_of


class Gpus(NamedTuple):
    amount: float
    type: str = ""


def total_gpus(parts: Iterable[Gpus]) -> Gpus:
    """With all their types, and commas between them. They have none if some part has none."""
    held = [part for part in parts if part.amount]
    types = {name for part in held for name in part.type.split(",")}
    return Gpus(sum(part.amount for part in held), "" if "" in types else ",".join(sorted(types)))


class Stint(NamedTuple):
    """A time in which a job is known to have held GPUs. An end of NaN means that it still does."""

    start: float
    end: float
    gpus: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JobRows(JobColumns):
    """A job's fields as the file gives them, unchecked, and what else decides if it is usable.

    Where `duration` is unknown, end minus start minus `paused` is used.
    """

    place: Ints
    started: Flags
    ended: Flags
    start: Floats = row("instant")
    end: Floats = row("instant")
    eligible: Floats = row("instant")
    queue: Texts = row(
        "text", "Stands in for the partition in filters and summaries, but has no nodes of its own."
    )
    cluster: Texts = row("text")
    preempted: Flags = row("mark", "The run was ended to make room for another job.")
    paused: Floats | float = 0.0
    """Time back in the queue after the first start."""
    stints: NDArray[np.object_] | None = None
    """For each job that did not run in one piece from its start; None for the others."""
    is_work: bool = False
    """Whether `duration` is the run time on one GPU."""
    stated_gpus: float | None = None
    """The size of the cluster, if the file gives it."""

    def __post_init__(self) -> None:
        for name, field in _COLUMNS.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, field.all_unknown(len(self.place)))

    @classmethod
    def from_rows(cls, rows: Sequence["JobRow"]) -> Self:
        types = {name: field.dtype for name, field in _COLUMNS.items()}
        types |= {"place": np.int64, "paused": np.float64, "stints": object}
        columns: dict[str, Any] = {
            name: np.fromiter(map(attrgetter(name), rows), dtype, len(rows))
            for name, dtype in types.items()
        }
        return cls(**columns, started=~np.isnan(columns["start"]), ended=~np.isnan(columns["end"]))

    def take(self, rows: Flags) -> Self:
        return replace(self, **{name: x[rows] for name, x in vars(self).items() if np.ndim(x)})


_COLUMNS = rows_of(JobRows)
_DEFAULTS = {name: x.unknown for name, x in _COLUMNS.items()} | {"paused": 0.0, "stints": None}


if TYPE_CHECKING:
    _Row = Any
else:
    _Row = namedtuple("_Row", ["place", *_DEFAULTS], defaults=_DEFAULTS.values())


class JobRow(_Row):  # type: ignore[misc]
    """One row of `JobRows`, for the readers that go row by row. What is left out is unknown."""

    __slots__ = ()

    def replace(self, **changes: Any) -> Self:
        return cast(Self, self._replace(**changes))
