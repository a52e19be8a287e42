"""A distribution of run time for each job, learned from the jobs that had ended before it came."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.estimates.assumptions import OVERDUE_REMAINDER
from queuetune.simulator.estimates.forest import Features, Forest, as_features, grow
from queuetune.simulator.estimates.record import Events, Record, groups, record_of, spread
from queuetune.simulator.model.workload import Workload

LIMIT_GRACE = 60.0
LEAST_EXAMPLES = 50
MOST_EXAMPLES = 10_000
SHORTEST_RUN = 1.0
"""Schedulers count in seconds, and a run of none would make any ratio to it absurd."""

_GROWTH = 1.5
_MOST_JOBS_BETWEEN_FITS = 50_000
_BATCH = 10_000
_REMEMBERED_WORKLOADS = 8
_RECENT_RUNS = 8
_REPEAT_FACTOR = 1.5
_TIMED_OUT = 0.9


class Clues(NamedTuple):
    """What was known of each job of a record when it was submitted."""

    features: Features
    precedent: Floats
    """Its stated run time, or else the latest of the user's most similar runs; NaN if none."""
    limit: Floats

    def take(self, rows: Ints | slice) -> Clues:
        return Clues(self.features[rows], self.precedent[rows], self.limit[rows])


def find_clues(record: Record) -> Clues:
    """A job's clues come from its own user's jobs alone."""
    submit, start, end, run = (record[name] for name in ("submit", "start", "end", "run"))
    user, limit = record["user"], record["limit"]
    order = np.arange(len(record), dtype=float)
    columns = [record["gpus"], limit, record["stated"]]
    precedent = np.full(len(record), np.nan)
    for alike in ((), (limit,), (record["name"],), (record["name"], limit, record["gpus"])):
        group = groups(user, *alike)
        ended, submitted = Events(group, end, group, submit), Events(group, order, group, order)
        runs = ended.latest(run, _RECENT_RUNS)
        least, median, greatest = spread(runs)
        precedent = np.where(np.isnan(runs[:, 0]), precedent, runs[:, 0])
        last_submit, last_start, last_end, last_run = (
            submitted.latest(column)[:, 0] for column in (submit, start, end, run)
        )
        running_for = np.where(last_start < submit, submit - last_start, np.nan)
        columns += [runs[:, 0].copy(), runs[:, 1].copy(), least, median, greatest]
        columns += [
            100 * median / limit,
            submit - ended.latest(end)[:, 0],
            submit - last_submit,
            np.where(last_end < submit, last_run, running_for),
            (submitted.count - ended.count).astype(float),
        ]
    precedent = np.where(np.isnan(record["stated"]), precedent, record["stated"])
    precedent = np.maximum(precedent, SHORTEST_RUN)
    return Clues(as_features([*columns, precedent]), precedent, limit)


class RunTimeModel(NamedTuple):
    """A forest, and for each of its examples how long it ran."""

    forest: Forest
    run: Floats
    of_precedent: Floats
    """The run over its precedent if it repeated that, else NaN."""
    of_limit: Floats
    """The run over its limit if it all but reached that, else NaN."""

    @classmethod
    def fit(cls, record: Record, clues: Clues, now: float) -> RunTimeModel | None:
        """On the latest jobs that had ended by `now`. None if they are too few."""
        rows = np.flatnonzero(record["end"] < now)[-MOST_EXAMPLES:]
        if len(rows) < LEAST_EXAMPLES:
            return None
        features, precedent, limit = clues.take(rows)
        run = np.maximum(record["run"][rows], SHORTEST_RUN)
        repeated = np.abs(np.log(run / precedent)) < np.log(_REPEAT_FACTOR)
        timed_out = run > _TIMED_OUT * limit
        # Whether a job runs 2 s or 20 s matters less than whether it runs 2 h or 20 h.
        likeness = np.column_stack([np.log(run + 60), np.log(run + 3000), timed_out, repeated])
        return cls(
            grow(features, likeness * [1, 1, 2, 2]),
            run,
            np.where(repeated, run / precedent, np.nan),
            np.where(timed_out, run / limit, np.nan),
        )

    def outcomes(self, clues: Clues) -> Floats:
        """NEIGHBOURS equally likely run times for each job, ascending, within its limit.

        A neighbour that repeated its precedent, or reached its limit, says that this job will do
        the same with its own. So exact repeats stay exact.
        """
        like = self.forest.neighbours(clues.features)
        runs = self.run[like]
        for ratio, own in ((self.of_precedent, clues.precedent), (self.of_limit, clues.limit)):
            carried = ratio[like] * own[:, None]
            runs = np.where(np.isfinite(carried), carried, runs)
        return np.sort(np.minimum(runs, clues.limit[:, None] + LIMIT_GRACE))


def stages(jobs: int, growth: float = _GROWTH) -> Iterator[slice]:
    """The stretches of a history between two fits. A longer history has the same earlier ones."""
    first, stop = 0, LEAST_EXAMPLES
    while first < jobs:
        yield slice(first, min(stop, jobs))
        first, stop = stop, min(int(stop * growth), stop + _MOST_JOBS_BETWEEN_FITS)


def learn_along(record: Record) -> Iterator[tuple[slice, Floats | None]]:
    """The outcomes of all jobs in batches, or None where too few jobs had ended."""
    clues = find_clues(record)
    for stage in stages(len(record)):
        model = RunTimeModel.fit(record, clues, record["submit"][stage.start])
        for first in range(stage.start, stage.stop, _BATCH):
            batch = slice(first, min(first + _BATCH, stage.stop))
            yield batch, model.outcomes(clues.take(batch)) if model else None


def least_error_point(outcomes: Floats) -> Floats:
    """The prediction with the least expected `prederr`, which divides by the prediction.

    That is the median when each outcome is weighted by its length.
    """
    weight = np.cumsum(outcomes, axis=1)
    place = np.count_nonzero(weight < weight[:, -1:] / 2, axis=1)
    return np.asarray(outcomes[np.arange(len(outcomes)), place])


def given_elapsed(outcomes: Floats, elapsed: Floats, limit: Floats, levels: Floats) -> Floats:
    """Quantiles of each job's whole run, among the outcomes that it has not yet outlived.

    `levels` has a row for each job, or one for all. One more outcome stands for the unforeseen,
    and is all that remains to a job that has outlived the others.
    """
    count, elapsed = outcomes.shape[1], elapsed[:, None]
    outlived = np.count_nonzero(outcomes <= elapsed, axis=1, keepdims=True)
    place = outlived + (levels * (count + (elapsed > 0) - outlived)).astype(np.int64)
    known = np.take_along_axis(outcomes, np.minimum(place, count - 1), axis=1)
    unforeseen = elapsed * (1 + OVERDUE_REMAINDER * levels / (1 - levels))
    total = np.where(place < count, known, np.maximum(known, unforeseen))
    return np.asarray(np.minimum(total, np.maximum(limit[:, None], elapsed) + LIMIT_GRACE))


_learned: dict[bytes, Floats] = {}
_learning = threading.Lock()


def learned_durations(workload: Workload) -> Floats:
    """One run time for each job, for simulations. The limit, or NaN, while history is short."""
    record = record_of(workload)
    key = hashlib.sha256(record.tobytes()).digest()
    with _learning:
        if key not in _learned:
            durations = workload.time_limit.copy()
            for batch, outcomes in learn_along(record):
                if outcomes is not None:
                    durations[batch] = np.fmin(least_error_point(outcomes), durations[batch])
            durations.flags.writeable = False
            if len(_learned) == _REMEMBERED_WORKLOADS:
                del _learned[next(iter(_learned))]
            _learned[key] = durations
        return _learned[key]
