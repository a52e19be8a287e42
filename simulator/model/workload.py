"""A job history, as immutable columns in arrival order."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError, LimitError
from queuetune.simulator.model.settings import MAX_GPUS, MAX_SECONDS
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.window import covered_rows

MIN_GPUS = 1e-3
MIN_SECONDS = 1e-9
MAX_PRIORITY = 2.0**32
MAX_DEPENDENCIES = 20_000_000

SITE_TEXTS = ("account", "qos", "partition", "gpu_type", "array", "after")
SITE_NUMBERS = ("nodes", "priority", "array_throttle")
MARKS = ("background", "cut_short")
_TEXTS = ("job_id", "model", "user", "name", *SITE_TEXTS)
# Clipping, stretching and speed-ups derive times beyond those that may be given.
_SLACK = 1e9
_RANGES = {
    "submit_time": (-MAX_SECONDS * 1e3, MAX_SECONDS * 1e3),
    "gpus": (MIN_GPUS, MAX_GPUS),
    "work": (MIN_SECONDS / _SLACK, MAX_SECONDS * _SLACK),
    "duration": (MIN_SECONDS / _SLACK, MAX_SECONDS * _SLACK),
}
_OPTIONAL_RANGES = {
    "time_limit": _RANGES["duration"],
    "recorded_start": _RANGES["submit_time"],
    "noise": (-10, 10),
    "nodes": (1, MAX_GPUS),
    "priority": (-MAX_PRIORITY, MAX_PRIORITY),
    "array_throttle": (1, MAX_PRIORITY),
    "past_use": (0, np.finfo(float).max),
}
_WHOLE_NUMBERS = ("nodes", "array_throttle")


def _left_out() -> Any:
    return None


@dataclass(frozen=True, eq=False, repr=False)
class Workload:
    """Jobs sorted by submit time, ties in file order. Build one with `from_columns`.

    Times are seconds on the trace's own clock. An unknown number is NaN; unknown text is "".
    However a workload is made, its lengths, ranges and order are checked: kernels rely on them.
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
    account: Texts = field(default_factory=_left_out)
    """The Slurm account, or the team's queue."""
    qos: Texts = field(default_factory=_left_out)
    """The Slurm QOS, or the name of the Kubernetes priority class."""
    partition: Texts = field(default_factory=_left_out)
    gpu_type: Texts = field(default_factory=_left_out)
    nodes: Floats = field(default_factory=_left_out)
    """How many nodes share the job's GPUs."""
    priority: Floats = field(default_factory=_left_out)
    """As recorded; higher goes first. Slurm's is the outcome of its policy, not an input to it."""
    array: Texts = field(default_factory=_left_out)
    """The id that the tasks of one job array share."""
    array_throttle: Floats = field(default_factory=_left_out)
    """How many tasks of the job's array may run at once."""
    after: Texts = field(default_factory=_left_out)
    """The ids of the jobs and arrays that must finish first, with commas between them."""
    background: Flags = field(default_factory=_left_out)
    """The job competes for GPUs and is charged by fair-share, but is not scored or predicted."""
    cut_short: Flags = field(default_factory=_left_out)
    """`duration` is only a part of the real run, so nothing is learned from it."""
    past_use: Floats = field(default_factory=_left_out)
    """GPU-seconds from before the first job, decayed, that are charged as this job would be."""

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
        account: ArrayLike | None = None,
        qos: ArrayLike | None = None,
        partition: ArrayLike | None = None,
        gpu_type: ArrayLike | None = None,
        nodes: ArrayLike | None = None,
        priority: ArrayLike | None = None,
        array: ArrayLike | None = None,
        array_throttle: ArrayLike | None = None,
        after: ArrayLike | None = None,
        background: ArrayLike | None = None,
        cut_short: ArrayLike | None = None,
        past_use: ArrayLike | None = None,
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
        given = {
            "job_id": ids,
            "submit_time": _numbers("submit_time", submit_time, ids, -MAX_SECONDS, MAX_SECONDS),
            "gpus": widths,
            "work": works,
            "duration": durations,
            "time_limit": _optional("time_limit", time_limit, ids, MIN_SECONDS, MAX_SECONDS),
            "recorded_start": _optional(
                "recorded_start", recorded_start, ids, -MAX_SECONDS, MAX_SECONDS
            ),
            "noise": noise,
            "model": models,
            "user": user,
            "name": name,
            "account": account,
            "qos": qos,
            "partition": partition,
            "gpu_type": gpu_type,
            "nodes": nodes,
            "priority": priority,
            "array": array,
            "array_throttle": array_throttle,
            "after": after,
            "background": background,
            "cut_short": cut_short,
            "past_use": past_use,
        }
        columns = _checked(given)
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
        self._hold({name: column.copy() for name, column in _checked(self.columns()).items()})

    def _hold(self, columns: dict[str, NDArray[Any]]) -> None:
        submit = columns["submit_time"]
        if np.ndim(submit) != 1 or len(submit) == 0:
            raise InputError("A workload needs a list of at least one job.")
        if (early := submit[1:] < submit[:-1]).any():
            raise InputError(
                f"Job {columns['job_id'][np.argmax(early) + 1]!r} was submitted before the job "
                "that it follows. Keep jobs in arrival order, or sort them with from_columns."
            )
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
        names = [name for name in self.__dataclass_fields__ if name != "speedups"]
        return {name: getattr(self, name) for name in names}

    def has(self, column: str) -> bool:
        """Whether any job has a value in the column."""
        values = getattr(self, column)
        if column in MARKS:
            return bool(values.any())
        return bool(any(values) if column in _TEXTS else np.isfinite(values).any())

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

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.time_limit).any())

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


def _checked(given: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Of the right types, lengths and ranges, but perhaps still the caller's own arrays."""
    count = np.size(given["submit_time"])
    columns: dict[str, NDArray[Any]] = {name: _texts(name, given[name], count) for name in _TEXTS}
    ids = columns["job_id"]
    for name, bounds in _RANGES.items():
        columns[name] = _numbers(name, given[name], ids, *bounds)
    for name, bounds in _OPTIONAL_RANGES.items():
        columns[name] = _optional(name, given[name], ids, *bounds)
    for name in MARKS:
        columns[name] = _marks(name, given[name], ids)
    for name in _WHOLE_NUMBERS:
        if (broken := columns[name] % 1 > 0).any():
            row = int(np.argmax(broken))
            raise InputError(
                f"Job {ids[row]!r} has {name} {columns[name][row]:g}; it must be a whole number."
            )
    return columns


def _texts(column: str, values: ArrayLike | None, count: int) -> Texts:
    if values is None:
        return np.full(count, "", dtype=object)
    cells = np.asarray(values, dtype=object)
    if cells.shape != (count,):
        raise InputError(f"{column} needs one value for each of the {count} jobs.")
    if set(map(type, cells)) == {str}:
        return cells
    return np.array(["" if cell is None else str(cell) for cell in cells], dtype=object)


def _numbers(
    column: str, values: Any, ids: Texts, low: float, high: float, *, optional: bool = False
) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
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


def _marks(column: str, values: Any, ids: Texts) -> Flags:
    if values is None:
        return np.zeros(len(ids), np.bool_)
    return _numbers(column, values, ids, 0, 1) > 0


def _optional(column: str, values: Any, ids: Texts, low: float, high: float) -> Floats:
    if values is None:
        return np.full(len(ids), np.nan)
    return _numbers(column, values, ids, low, high, optional=True)
