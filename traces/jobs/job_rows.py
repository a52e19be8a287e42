"""What every reader hands over: the rows of a trace, usable or not, and only the fields we use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints, Texts


class JobRow(NamedTuple):
    """One row, for the readers that go row by row."""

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
    """Where it is unknown, end minus start is used."""
    eligible: Floats
    time_limit: Floats
    user: Texts
    name: Texts
    partition: Texts
    started: Flags
    ended: Flags
    model: Texts | None = None
    noise: Floats | None = None
    is_work: bool = False
    """Whether `duration` is the run time on one GPU."""

    @classmethod
    def from_rows(cls, rows: Sequence[JobRow]) -> Self:
        kinds = {int: np.int64, float: np.float64, str: object}
        columns: dict[str, Any] = {
            name: np.array([row[index] for row in rows], dtype=kinds[kind])
            for index, (name, kind) in enumerate(JobRow.__annotations__.items())
        }
        return cls(**columns, started=~np.isnan(columns["start"]), ended=~np.isnan(columns["end"]))
