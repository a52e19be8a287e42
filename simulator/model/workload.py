"""A job history, as immutable columns in arrival order."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError, LimitError
from queuetune.simulator.model.job_fields import FIELDS, MIN_SECONDS, JobColumns
from queuetune.simulator.model.names import MAX_SECONDS
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.window import covered_rows

MAX_DEPENDENCIES = 20_000_000

_Ranges = dict[str, tuple[float, float]]
"""By kind, in the place of the fields' own."""
# Clipping, stretching and speed-ups derive times beyond those that may be given.
_DERIVED_RANGES: _Ranges = {
    "instant": (-MAX_SECONDS * 1e3, MAX_SECONDS * 1e3),
    "length": (MIN_SECONDS / 1e9, MAX_SECONDS * 1e9),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Workload(JobColumns):
    """Jobs sorted by submit time, ties in file order. Build one with `from_columns`.

    Times are seconds on the trace's own clock. An unknown number is NaN; unknown text is "".
    However a workload is made, its lengths, ranges and order are checked: kernels rely on them.
    """

    speedups: Speedups

    @classmethod
    def from_columns(
        cls,
        submit_time: ArrayLike,
        gpus: ArrayLike,
        *,
        speedups: Speedups | None = None,
        **others: ArrayLike | None,
    ) -> Workload:
        """Check and sort the columns. Give `duration` or `work`; the other follows from it.

        The others are named as in `JobColumns`, such as `time_limit`, `user` and `account`.
        """
        if unknown := others.keys() - FIELDS:
            raise TypeError(f"A job has no {min(unknown)!r}. Its fields are {', '.join(FIELDS)}.")
        given = {name: values for name, values in others.items() if values is not None}
        if np.size(submit_time) == 0:
            raise InputError("A workload needs at least one job.")
        if ("duration" in given) == ("work" in given):
            raise InputError("Give either duration or work, not both or neither.")
        given.setdefault("job_id", np.arange(np.size(submit_time)))
        derived = "work" if "duration" in given else "duration"
        columns = _checked(given | {"submit_time": submit_time, "gpus": gpus}, {}, but=derived)
        speedups = speedups or Speedups()
        speedup = speedups.at(columns["model"], columns["gpus"])
        lengths = columns["duration"] * speedup if derived == "work" else columns["work"] / speedup
        columns[derived] = _numbers(derived, lengths, columns["job_id"], _DERIVED_RANGES)
        return cls._of(columns, np.argsort(columns["submit_time"], kind="stable"), speedups)

    @classmethod
    def _of(cls, checked: dict[str, NDArray[Any]], rows: Any, speedups: Speedups) -> Workload:
        """Rows of columns whose values need no second look."""
        workload = object.__new__(cls)
        object.__setattr__(workload, "speedups", speedups)
        workload._hold({name: column[rows] for name, column in checked.items()})
        return workload

    def __post_init__(self) -> None:
        if not isinstance(self.speedups, Speedups):
            object.__setattr__(self, "speedups", Speedups(self.speedups or {}))
        columns = _checked(self.columns(), _DERIVED_RANGES)
        self._hold({name: column.copy() for name, column in columns.items()})

    def _hold(self, columns: dict[str, NDArray[Any]]) -> None:
        submit = columns["submit_time"]
        if np.ndim(submit) != 1 or len(submit) == 0:
            raise InputError("A workload needs a list of at least one job.")
        if (early := submit[1:] < submit[:-1]).any():
            raise InputError(
                f"Job {columns['job_id'][np.argmax(early) + 1]!r} was submitted before the job "
                "that it follows. Keep jobs in arrival order, or sort them with from_columns."
            )
        columns["background"] = columns["background"] | (columns["gpus"] == 0)
        for name, column in columns.items():
            held = np.ascontiguousarray(column)
            held.flags.writeable = False
            object.__setattr__(self, name, held)

    def __len__(self) -> int:
        return len(self.submit_time)

    def __repr__(self) -> str:
        return f"<Workload of {len(self):,} jobs>"

    def columns(self) -> dict[str, NDArray[Any]]:
        """Every per-job column by name; `Workload(**columns, speedups=…)` restores them."""
        return {name: getattr(self, name) for name in FIELDS}

    def has(self, column: str) -> bool:
        """Whether any job has a value in the column."""
        values = getattr(self, column)
        if values.dtype == object:
            return any(values)
        return bool((values if values.dtype == np.bool_ else np.isfinite(values)).any())

    def take(self, rows: Ints | Flags | slice) -> Workload:
        """The chosen jobs, which must stay in arrival order."""
        return self._of(self.columns(), rows, self.speedups)

    def followed_by(self, *later: Workload) -> Workload:
        """These jobs and then the others, which must stay in arrival order."""
        parts = [part.columns() for part in (self, *later)]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._of(joined, slice(None), self.speedups)

    @property
    def foreground(self) -> Workload:
        """The jobs that can be scored."""
        return self.take(~self.background) if self.background.any() else self

    @property
    def gpu_jobs(self) -> Workload:
        return self if self.gpus.all() else self.take(self.gpus > 0)

    @cached_property
    def dependencies(self) -> tuple[Ints, Ints]:
        """`first, rows`: job j may start once the jobs `rows[first[j]:first[j + 1]]` have finished.

        An id in `after` names the latest earlier job that has it, or every earlier task of that
        array. Other ids are taken to have finished, so there is never a cycle.
        """
        counts = np.zeros(len(self) + 1, np.int64)
        rows: list[int] = []
        latest: dict[str, int] = {}
        tasks: defaultdict[str, list[int]] = defaultdict(list)
        for row in range(len(self) if self.has("after") else 0):
            awaited: set[int] = set()
            for name in filter(None, map(str.strip, self.after[row].split(","))):
                awaited.update(tasks.get(name) or ([latest[name]] if name in latest else []))
            rows += sorted(awaited)
            counts[row + 1] = len(awaited)
            if len(rows) > MAX_DEPENDENCIES:
                raise LimitError(
                    f"The jobs have more than {MAX_DEPENDENCIES:,} dependencies, which is the "
                    "limit. Take a shorter period."
                )
            latest[self.job_id[row]] = row
            if self.array[row]:
                tasks[self.array[row]].append(row)
        return np.cumsum(counts), np.array(rows, np.int64)

    @cached_property
    def speedup(self) -> Floats:
        """Each job's speed-up at its full width."""
        return self.speedups.at(self.model, self.gpus)

    @cached_property
    def scaling(self) -> Floats:
        """Each job's speed-up for each of its GPUs."""
        return self.speedup / np.where(self.gpus > 0, self.gpus, 1)

    @property
    def has_limits(self) -> bool:
        return self.has("time_limit")

    @property
    def gpu_seconds(self) -> float:
        return float(np.sum(self.gpus * self.duration))

    @property
    def span_seconds(self) -> float:
        return float(self.submit_time[-1] - self.submit_time[0])

    @cached_property
    def window(self) -> slice:
        """The rows of the period that the foreground covers, without stragglers at either end."""
        rows = np.flatnonzero(~self.background | self.background.all())
        ends = self.recorded_start + self.duration
        covered = rows[covered_rows(self.submit_time[rows], ends[rows])]
        return slice(int(covered[0]), int(covered[-1]) + 1)

    def offered_load(self, gpus: float) -> float | None:
        """GPU time asked for over GPU time available in the window; None if that is an instant."""
        submit = self.submit_time[self.window]
        asked = np.sum(self.gpus[self.window] * self.duration[self.window])
        if len(before := np.flatnonzero(self.background[: self.window.start])):
            start = np.fmax(self.recorded_start, self.submit_time)[before]
            first, last = (
                np.clip(x, *submit[[0, -1]]) for x in (start, start + self.duration[before])
            )
            asked += np.sum(self.gpus[before] * (last - first))
        return float(asked / (gpus * (submit[-1] - submit[0]))) if submit[-1] > submit[0] else None

    def unknown_models(self) -> list[str]:
        """Models that jobs name but the curves lack."""
        return sorted(set(self.model) - set(self.speedups) - {""})


def _checked(given: dict[str, Any], ranges: _Ranges, but: str = "") -> dict[str, NDArray[Any]]:
    """Of the right types, lengths and ranges, but perhaps still the caller's own arrays."""
    count = np.size(given["submit_time"])
    columns: dict[str, NDArray[Any]] = {}
    for name, field in FIELDS.items():
        if name == but or (given.get(name) is None and not field.required):
            columns[name] = field.all_unknown(count)
        elif field.kind == "text":
            columns[name] = _texts(name, given[name], count)
        else:
            numbers = _numbers(name, given[name], columns["job_id"], ranges)
            columns[name] = numbers > 0 if field.kind == "mark" else numbers
    return columns


def _texts(column: str, values: ArrayLike, count: int) -> Texts:
    cells = np.asarray(values, dtype=object)
    if cells.shape != (count,):
        raise InputError(f"{column} needs one value for each of the {count} jobs.")
    if set(map(type, cells)) == {str}:
        return cells
    return np.array(["" if cell is None else str(cell) for cell in cells], dtype=object)


def _numbers(column: str, values: Any, ids: Texts, ranges: _Ranges) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{column} must hold numbers.") from None
    if numbers.shape != ids.shape:
        raise InputError(f"{column} needs one value for each of the {len(ids)} jobs.")

    def refuse(bad: Flags, rule: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(f"Job {ids[row]!r} has {column} {numbers[row]:g}; it must be {rule}.")

    field = FIELDS[column]
    low, high = ranges.get(field.kind, field.range)
    missing = np.isnan(numbers) & (field.required or field.kind == "mark")
    outside = ((numbers < low) | (numbers > high)) & ~((numbers == 0) & field.or_none)
    refuse(outside | missing, f"from {low:g} to {high:g}" + ", or 0" * field.or_none)
    if field.kind == "count":
        refuse(numbers % 1 > 0, "a whole number")
    return numbers
