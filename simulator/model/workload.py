"""A job history, as immutable columns in arrival order."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError
from queuetune.simulator.model.settings import MAX_GPUS, MAX_SECONDS
from queuetune.simulator.model.speedups import Speedups

MIN_GPUS = 1e-3
MIN_SECONDS = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Workload:
    """Jobs sorted by submit time, ties in file order. Build one with `from_columns`.

    Times are seconds on the trace's own clock. An unknown number is NaN; unknown text is "".
    """

    job_id: Texts
    submit_time: Floats
    """When the job could first be scheduled."""
    gpus: Floats
    work: Floats
    """Run time on one GPU."""
    duration: Floats
    """Run time at full width."""
    time_limit: Floats
    recorded_start: Floats
    """When the real scheduler started the job."""
    noise: Floats
    """The standard normal draw behind the job's noisy estimate."""
    model: Texts
    user: Texts
    name: Texts
    speedups: Speedups

    @classmethod
    def from_columns(
        cls,
        submit_time: ArrayLike,
        gpus: ArrayLike,
        *,
        duration: ArrayLike | None = None,
        work: ArrayLike | None = None,
        job_id: ArrayLike | None = None,
        time_limit: ArrayLike | None = None,
        recorded_start: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        model: ArrayLike | None = None,
        user: ArrayLike | None = None,
        name: ArrayLike | None = None,
        speedups: Speedups | None = None,
    ) -> Workload:
        """Check and sort the columns. Give `duration` or `work`; the other follows from it."""
        count = np.size(submit_time)
        if count == 0:
            raise InputError("A workload needs at least one job.")
        if (duration is None) == (work is None):
            raise InputError("Give either duration or work, not both or neither.")
        speedups = speedups or Speedups()
        ids = _texts("job_id", np.arange(count) if job_id is None else job_id, count)
        models = _texts("model", model, count)
        widths = _numbers("gpus", gpus, ids, MIN_GPUS, MAX_GPUS)
        speedup = speedups.at(models, widths)
        if duration is None:
            works = _numbers("work", work, ids, MIN_SECONDS, MAX_SECONDS * MAX_GPUS)
            durations = works / speedup
        else:
            durations = _numbers("duration", duration, ids, MIN_SECONDS, MAX_SECONDS)
            works = durations * speedup
        unsorted = cls(
            job_id=ids,
            submit_time=_numbers("submit_time", submit_time, ids, -MAX_SECONDS, MAX_SECONDS),
            gpus=widths,
            work=works,
            duration=durations,
            time_limit=_optional("time_limit", time_limit, ids, MIN_SECONDS, MAX_SECONDS),
            recorded_start=_optional(
                "recorded_start", recorded_start, ids, -MAX_SECONDS, MAX_SECONDS
            ),
            noise=_optional("noise", noise, ids, -10, 10),
            model=models,
            user=_texts("user", user, count),
            name=_texts("name", name, count),
            speedups=speedups,
        )
        return unsorted.take(np.argsort(unsorted.submit_time, kind="stable"))

    def __post_init__(self) -> None:
        for column in self.columns().values():
            column.flags.writeable = False

    def __len__(self) -> int:
        return len(self.submit_time)

    def __repr__(self) -> str:
        return f"<Workload of {len(self):,} jobs>"

    def columns(self) -> dict[str, NDArray[Any]]:
        """Every per-job column by name; `Workload(**columns, speedups=…)` restores them."""
        names = [field.name for field in fields(self) if field.name != "speedups"]
        return {name: getattr(self, name) for name in names}

    def take(self, rows: Ints | Flags | slice) -> Workload:
        """The chosen jobs, which must stay in arrival order."""
        chosen: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return replace(self, **chosen)

    @cached_property
    def speedup(self) -> Floats:
        """Each job's speed-up at its full width."""
        return self.speedups.at(self.model, self.gpus)

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.time_limit).any())

    @property
    def gpu_seconds(self) -> float:
        return float(np.sum(self.gpus * self.duration))

    @property
    def span_seconds(self) -> float:
        return float(self.submit_time[-1] - self.submit_time[0])

    def offered_load(self, gpus: float) -> float | None:
        """GPU time asked for over GPU time available, or None if all jobs arrive at once."""
        return self.gpu_seconds / (gpus * self.span_seconds) if self.span_seconds else None

    def unknown_models(self) -> list[str]:
        """Models that jobs name but the curves lack."""
        return sorted(set(self.model) - set(self.speedups) - {""})


def _texts(column: str, values: ArrayLike | None, count: int) -> Texts:
    if values is None:
        return np.full(count, "", dtype=object)
    cells = np.asarray(values, dtype=object)
    if cells.shape != (count,):
        raise InputError(f"{column} needs one value for each of the {count} jobs.")
    return np.array(["" if cell is None else str(cell) for cell in cells], dtype=object)


def _numbers(
    column: str, values: Any, ids: Texts, low: float, high: float, *, optional: bool = False
) -> Floats:
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{column} must hold numbers.") from None
    if numbers.shape != ids.shape:
        raise InputError(f"{column} needs one value for each of the {len(ids)} jobs.")
    good = (numbers >= low) & (numbers <= high) | (optional & np.isnan(numbers))
    if not good.all():
        row = int(np.argmin(good))
        raise InputError(
            f"Job {ids[row]!r} has {column} {numbers[row]:g}; it must be from {low:g} to {high:g}."
        )
    return numbers


def _optional(column: str, values: Any, ids: Texts, low: float, high: float) -> Floats:
    if values is None:
        return np.full(len(ids), np.nan)
    return _numbers(column, values, ids, low, high, optional=True)
