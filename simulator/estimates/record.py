"""What happened to a cluster's jobs, and look-ups that see only what had happened by a moment."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.model.lost_runs import recorded_ends
from queuetune.simulator.model.workload import Workload

Record = NDArray[np.void]
"""One ENTRY for each job, in the order of submission."""

ENTRY = np.dtype(
    [(name, np.int64) for name in ("user", "name", "account")]
    + [(name, np.float64) for name in ("gpus", "limit", "stated", "submit", "start", "end", "run")]
)
"""`start` and `end` are infinite until they happen, and so is a `limit` that was not set. `run` is
the run time at full width, which is known from `end` on. `stated` is the user's own guess, or NaN.
"""


def record_of(workload: Workload) -> Record:
    """A job with no recorded start counts as having started at once. One cut short never ends."""
    record = np.zeros(len(workload), ENTRY)
    for column in ("user", "name", "account"):
        record[column] = codes(getattr(workload, column))
    record["gpus"], record["submit"] = workload.gpus, workload.submit_time
    record["limit"] = np.nan_to_num(workload.time_limit, nan=np.inf)
    record["stated"] = np.nan
    record["start"] = np.fmax(workload.recorded_start, workload.submit_time)
    record["run"] = workload.duration
    ends = np.fmax(recorded_ends(workload), record["start"] + workload.duration)
    record["end"] = np.where(workload.cut_short, np.inf, ends)
    return record


@lru_cache(maxsize=2**16)
def code(text: str) -> int:
    """A number for a name, the same in every process."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def codes(texts: Iterable[str]) -> Ints:
    return np.fromiter(map(code, texts), np.int64)


def groups(*columns: Ints | Floats) -> Ints:
    """A small number for each distinct combination of the columns."""
    found = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        values, within = np.unique(column, return_inverse=True)
        found = np.unique(found * len(values) + within, return_inverse=True)[1]
    return found.astype(np.int64)


class Events:
    """One event of each job, such as its end, as seen by some questions.

    A question sees the events of its own group that came strictly before its moment.
    """

    def __init__(self, group: Ints, times: Floats, asked_group: Ints, moments: Floats) -> None:
        by_time = np.argsort(times, kind="stable")
        stride = len(times) + 1
        keys = group[by_time] * stride + np.arange(len(times))
        by_key = np.argsort(keys)
        keys, self._jobs = keys[by_key], by_time[by_key]
        self._first = np.searchsorted(keys, asked_group * stride)
        earlier = np.searchsorted(times[by_time], moments)
        self._stop = np.searchsorted(keys, asked_group * stride + earlier)

    @property
    def count(self) -> Ints:
        return self._stop - self._first

    def latest(self, values: Floats, count: int = 1) -> Floats:
        """A row for each question, newest first, filled up with NaN."""
        places = self._stop[:, None] - np.arange(1, count + 1)
        seen = places >= self._first[:, None]
        return np.where(seen, values[self._jobs[np.where(seen, places, 0)]], np.nan)

    def total(self, values: Floats) -> Floats:
        """Summed in thousandths, since rounding would let unseen events change the result."""
        thousandths = np.rint(np.minimum(values[self._jobs], 1e12) * 1000).astype(np.int64)
        sums = np.concatenate([[0], np.cumsum(thousandths)])
        return np.asarray((sums[self._stop] - sums[self._first]) / 1000)


def spread(latest: Floats) -> tuple[Floats, Floats, Floats]:
    """The least, median and greatest known value in each row of `Events.latest`."""
    ordered, rows = np.sort(latest), np.arange(len(latest))
    last = np.maximum(np.count_nonzero(~np.isnan(latest), axis=1) - 1, 0)
    return ordered[rows, 0], ordered[rows, (last + 1) // 2], ordered[rows, last]
