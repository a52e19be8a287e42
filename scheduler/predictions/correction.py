"""Corrects played-forward waits by how long jobs in the same situation really waited here."""

from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.simulator.analysis.accuracy import FLOOR_SECONDS, LEVEL
from queuetune.simulator.estimates.forest import (
    NEIGHBOURS,
    Features,
    Likeness,
    as_features,
    grow,
    ratio_if_near,
)
from queuetune.simulator.estimates.record import Events, Record, groups, spread
from queuetune.simulator.estimates.run_times import LEAST_EXAMPLES, MOST_EXAMPLES, time_within

LEVELS = np.arange(1, 10) / 10
"""The quantiles that are kept of each distribution."""
MEDIAN, *GUESSES = map(LEVELS.tolist().index, (0.5, 0.8, LEVEL))

_RECENT_WAITS = 8
_AS_PLAYED_FACTOR = 1.3
_REACH_FACTOR = 2
# A step that shares no factor with NEIGHBOURS pairs short waits with long runs and short alike.
_PAIRING = (np.arange(NEIGHBOURS) * 79 % NEIGHBOURS + 0.5) / NEIGHBOURS
# For each outcome, its place among the plays. The middle draw is the median, and the longest play
# is the 90th percentile.
_AMONG_PLAYS = np.interp(
    np.arange(NEIGHBOURS), NEIGHBOURS * np.array([0.25, 0.5, 0.75, 0.89]), range(4)
)


class Looks(NamedTuple):
    """Waiting jobs, each at some moment, with the waits that playing forward from there gave."""

    row: Ints
    moment: Floats
    played: Floats
    """A column for each draw, ascending. Infinite if it was not reached; NaN if not played."""
    on_limits: Floats
    soonest: Floats
    """From `soonest_start`, or 0."""

    @property
    def median(self) -> Floats:
        return self.played[:, self.played.shape[1] // 2]


def soonest_start(opens: Floats, in_line: Floats, played: Floats) -> Floats:
    """No correction goes below this, whatever became of other jobs.

    That is when enough GPUs are likely to be free, and when the job's turn comes among some of the
    others. But it may preempt or overtake them, so its plays, a row for each, must bear that out.
    """
    longest, shortest = played[:-1].max(axis=0), played.min(axis=0)
    return np.asarray(np.maximum(np.minimum(opens, longest), np.minimum(in_line, shortest)))


def situations(
    record: Record,
    expected_run: Floats,
    gpus: int,
    looks: Looks,
    preemptible: Flags | None,
    drafts: Flags | None = None,
) -> Features:
    """The state of the queue at each look, and the recent waits of jobs like that one.

    Where some jobs are `preemptible`, the others do not wait for them, so the two are told apart.
    `drafts` are not submitted, so that each is seen only by the look at itself.
    """
    rows, now = looks.row, looks.moment
    submit, start, width, limit = (record[name] for name in ("submit", "start", "gpus", "limit"))
    order, wait = np.arange(len(record), dtype=float), start - submit
    drafts = np.zeros(len(record), bool) if drafts is None else drafts
    arrival, turn, itself = *(np.where(drafts, np.inf, x) for x in (submit, order)), drafts[rows]
    asked = width * np.where(np.isfinite(limit), limit, expected_run) / gpus
    expected = width * expected_run / gpus
    everyone, user, size = np.zeros(len(record), np.int64), record["user"], np.ceil(np.log2(width))
    columns = [time_within(now, days=1), time_within(now, days=7)]
    columns += [now - submit[rows], width[rows], limit[rows], expected_run[rows], looks.on_limits]
    columns += [*looks.played.T, looks.median, looks.played.mean(axis=1)]
    alike = (user,), (size,), (user, width, limit), (size, np.ceil(np.log2(limit) / 2))
    sides = [] if preemptible is None else [preemptible.astype(np.int64)]
    for index, group in enumerate([everyone, *(groups(*keys, *sides) for keys in alike), *sides]):
        own = group[rows]
        came = Events(group, arrival, own, np.nextafter(now, np.inf))
        arrived = came.count + itself
        before, began = Events(group, turn, own, order[rows]), Events(group, start, own, now)
        waits = began.latest(wait, _RECENT_WAITS)
        last_submit, last_start = (before.latest(times)[:, 0] for times in (submit, start))
        columns += [waits[:, 0].copy(), *spread(waits)[1:], 1.0 * (arrived - began.count)]
        columns += [np.where(last_start < now, np.nan, now - last_submit)]
        if index > 1:
            continue
        ended = Events(group, record["end"], own, now)
        used = began.total(width) - ended.total(width)
        for amount in (width, asked, expected):
            columns += [came.total(amount) - began.total(amount) + amount[rows] * itself]
        columns += [began.total(expected) - ended.total(expected), now - began.latest(start)[:, 0]]
        columns += [1.0 * (began.count - ended.count), 1.0 * (arrived - before.count)]
        if group is everyone:
            spare = gpus - used - width[rows]
            columns += [np.sinh(5 * np.minimum(used / gpus, 2)), np.maximum(spare + 1, 0), -spare]
            if preemptible is not None:
                yielding = began.total(width * preemptible) - ended.total(width * preemptible)
                firm = expected * ~preemptible
                waiting = came.total(firm) - began.total(firm) + firm[rows] * itself
                columns += [preemptible[rows].astype(float), waiting]
                columns += [spare + yielding * ~preemptible[rows]]
        else:
            columns += [used, 1.0 * (before.count - ended.count)]
    return as_features(columns)


def _examples(looks: Looks, now: float) -> Ints:
    return np.flatnonzero(looks.moment < now)[-MOST_EXAMPLES:]


def reach(looks: Looks, now: float) -> float:
    """The longest played wait that a fit at this moment can correct.

    A forest would give a job in a far longer queue the waits of the longest that it has seen.
    """
    played = looks.median[_examples(looks, now)]
    return _REACH_FACTOR * float(played[np.isfinite(played)].max(initial=0)) + FLOOR_SECONDS


def corrected(model: Likeness, features: Features, median: Floats, soonest: Floats) -> Floats:
    """Equally likely waits for each look, ascending."""
    return np.maximum(model.outcomes(features, median), soonest[:, None])


def uncorrected(played: Floats) -> Floats:
    """The same from three draws and the play on limits, in columns."""
    ordered = np.sort(played)
    passed = np.clip(_AMONG_PLAYS - np.arange(played.shape[1] - 1)[:, None], 0, 1)
    return np.asarray(ordered[:, :1] + np.einsum("ij,jk->ik", np.diff(ordered), passed))


def fit_waits(record: Record, looks: Looks, features: Features, now: float) -> Likeness | None:
    """On the latest looks before `now`. None if they are too few."""
    chosen = _examples(looks, now)
    start, moment = record["start"][looks.row[chosen]], looks.moment[chosen]
    if np.count_nonzero(start < now) < LEAST_EXAMPLES:
        return None
    # Leaving out the jobs that still wait would hide a jam. They count as being half way.
    wait = np.where(start < now, start - moment, 2 * (now - moment))
    as_played = ratio_if_near(wait, looks.median[chosen], _AS_PLAYED_FACTOR)
    alike = np.column_stack([np.log(wait + 300), np.log(wait + 5000), np.isfinite(as_played)])
    return Likeness(grow(features[chosen], alike), wait, as_played[None])


def ladders(waits: Floats, runs: Floats) -> tuple[Floats, Floats]:
    """The LEVELS of each job's wait and JCT, from its ascending outcomes of wait and run."""
    jct = np.sort(waits + runs[:, (_PAIRING * runs.shape[1]).astype(np.int64)])
    places = (LEVELS * NEIGHBOURS).astype(np.int64)
    return waits[:, places], jct[:, places]
