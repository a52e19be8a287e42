"""A distribution of run time for each job, learned from the jobs that had ended before it came."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE, OVERDUE_REMAINDER
from queuetune.simulator.estimates.forest import (
    TREES,
    Features,
    Likeness,
    as_features,
    grow,
    ratio_if_near,
)
from queuetune.simulator.estimates.record import Events, Record, groups, record_of, spread
from queuetune.simulator.model.names import MAX_SECONDS
from queuetune.simulator.model.workload import Workload

LEAST_EXAMPLES = 50
MOST_EXAMPLES = 10_000
SHORTEST_RUN = 1.0
"""Schedulers count in seconds, and a run of none would make any ratio to it absurd."""

_GROWTH = 1.5
_MOST_JOBS_BETWEEN_FITS = 50_000
_MANY_JOBS = 30_000
_BATCH = 2000
_DAY = 86_400.0
_REMEMBERED_STAGES = 160
_RECENT_RUNS = 8
_REPEAT_FACTOR = 1.5
_TIMEOUT_FACTOR = 1.1


class Clues(NamedTuple):
    """What was known of each job of a record when it was submitted."""

    features: Features
    precedent: Floats
    """Its stated run time, or else the latest of the user's most similar runs; NaN if none."""
    limit: Floats

    def take(self, rows: Ints | slice) -> Clues:
        return Clues(self.features[rows], self.precedent[rows], self.limit[rows])


def time_within(now: Floats, days: int) -> Floats:
    """As a clue. Features are put on a logarithmic scale, which sinh undoes."""
    return np.sinh(now % (days * _DAY) / (days * _DAY) * 5)


def find_clues(record: Record, rows: Ints | slice = slice(None)) -> Clues:
    """For the jobs in `rows`. A job's clues come from its own user's jobs alone."""
    submit, start, end, run = (record[name] for name in ("submit", "start", "end", "run"))
    order, limits, jobs = np.arange(len(record), dtype=float), record["limit"], record[rows]
    now, limit = jobs["submit"], jobs["limit"]
    columns = [jobs["gpus"], limit, jobs["stated"], time_within(now, days=1)]
    precedent = np.full(len(jobs), np.nan)
    for alike in ((), (limits,), (record["name"],), (record["name"], limits, record["gpus"])):
        current_stop().check()
        group = groups(record["user"], *alike)
        ended = Events(group, end, group[rows], now)
        submitted = Events(group, order, group[rows], order[rows])
        runs = ended.latest(run, _RECENT_RUNS)
        least, median, greatest = spread(runs)
        precedent = np.where(np.isnan(runs[:, 0]), precedent, runs[:, 0])
        last_submit, last_start, last_end, last_run = (
            submitted.latest(column)[:, 0] for column in (submit, start, end, run)
        )
        running_for = np.where(last_start < now, now - last_start, np.nan)
        columns += [runs[:, 0].copy(), runs[:, 1].copy(), least, median, greatest]
        columns += [
            spread(ended.latest(run / limits, _RECENT_RUNS))[1] * np.minimum(limit, MAX_SECONDS),
            100 * median / limit,
            now - ended.latest(end)[:, 0],
            now - last_submit,
            np.where(last_end < now, last_run, running_for),
            (submitted.count - ended.count).astype(float),
        ]
    precedent = np.where(np.isnan(jobs["stated"]), precedent, jobs["stated"])
    precedent = np.maximum(precedent, SHORTEST_RUN)
    return Clues(as_features([*columns, precedent]), precedent, limit)


def fit_run_times(record: Record, clues: Clues, now: float, trees: int = TREES) -> Likeness | None:
    """On the latest jobs that had ended by `now`. None if they are too few."""
    rows = np.flatnonzero(record["end"] < now)[-MOST_EXAMPLES:]
    if len(rows) < LEAST_EXAMPLES:
        return None
    features, precedent, limit = clues.take(rows)
    run = np.maximum(record["run"][rows], SHORTEST_RUN)
    ratios = np.array(
        [ratio_if_near(run, precedent, _REPEAT_FACTOR), ratio_if_near(run, limit, _TIMEOUT_FACTOR)]
    )
    # Whether a job runs 2 s or 20 s matters less than whether it runs 2 h or 20 h.
    alike = np.column_stack([np.log(run + 60), np.log(run + 3000), *2 * np.isfinite(ratios)])
    return Likeness(grow(features, alike, trees), run, ratios)


def run_outcomes(model: Likeness, clues: Clues) -> Floats:
    """Equally likely run times for each job, ascending, within its limit."""
    return np.minimum(model.outcomes(*clues), clues.limit[:, None] + LIMIT_GRACE)


def stages(jobs: int, growth: float, longest: int = _MOST_JOBS_BETWEEN_FITS) -> Iterator[slice]:
    """The stretches of a history between two fits. A longer history has the same earlier ones."""
    first, stop = 0, LEAST_EXAMPLES
    while first < jobs:
        yield slice(first, min(stop, jobs))
        first, stop = stop, min(int(stop * growth), stop + longest)


def learn_along(record: Record, growth: float) -> Iterator[tuple[slice, Floats]]:
    """Jobs' outcomes in batches. Those that came before enough had ended are left out."""
    clues = find_clues(record)
    for stage in stages(len(record), growth):
        yield from _learn_stage(record, clues, stage, TREES)


def _learn_stage(
    record: Record, clues: Clues, stage: slice, trees: int
) -> Iterator[tuple[slice, Floats]]:
    if model := fit_run_times(record, clues, record["submit"][stage.start], trees):
        for first in range(stage.start, stage.stop, _BATCH):
            current_stop().check()
            batch = slice(first, min(first + _BATCH, stage.stop))
            yield batch, run_outcomes(model, clues.take(batch))


def least_error_point(outcomes: Floats, limit: Floats) -> Floats:
    """The prediction with the least expected `prederr`, which divides by the prediction.

    That is the median when each outcome is weighted by its length. One more outcome is a run to
    the limit, which is always possible and is the dearest to overlook.
    """
    unforeseen = np.where(np.isfinite(limit), limit, 0)
    outcomes = np.column_stack([outcomes, np.maximum(unforeseen, outcomes[:, -1])])
    weight = np.cumsum(outcomes, axis=1)
    place = np.count_nonzero(weight < weight[:, -1:] / 2, axis=1)
    return np.asarray(np.fmin(outcomes[np.arange(len(outcomes)), place], limit))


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


def _trees_for_one_figure(jobs: int) -> int:
    """One figure needs fewer trees than a distribution, and a search must not wait long for it."""
    return TREES // 2 if jobs < _MANY_JOBS else TREES // 4


_learned: dict[bytes, Floats] = {}
"""A stage's run times, by all jobs up to its end. A study's two parts share most stages."""
_learning = threading.Lock()


def learned_durations(workload: Workload) -> Floats:
    """One run time for each job, for simulations. The limit, or NaN, while history is short."""
    record, durations, past = record_of(workload), workload.time_limit.copy(), hashlib.sha256()
    clues = cache(partial(find_clues, record))
    with _learning:
        for stage in stages(len(record), _GROWTH):
            past.update(record[stage].tobytes())
            if (key := past.digest()) not in _learned:
                trees = _trees_for_one_figure(stage.start)
                for batch, outcomes in _learn_stage(record, clues(), stage, trees):
                    durations[batch] = least_error_point(outcomes, durations[batch])
                if len(_learned) == _REMEMBERED_STAGES:
                    del _learned[next(iter(_learned))]
                _learned[key] = durations[stage].copy()
            durations[stage] = _learned[key]
    return durations
