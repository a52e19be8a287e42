"""What no promise may precede: a begin time, the end of a reservation, and a dependency's finish.

Plays keep to these by themselves. What is learned, stretched or beyond a play's effort does not.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.closures import Closures, Lengths
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.times import put_off


class Bounds:
    """For a present's rows, with their likely whole runs, and whether each would be requeued.

    Times have a row for each of the four, and a column for each job.
    """

    def __init__(self, present: Present, runs: Floats, requeued: Flags) -> None:
        self._present, self._runs, self._requeued = present, runs, requeued

    def on_their_own(self, times: Floats) -> Floats:
        """All but dependencies."""
        present = self._present
        begin = np.where(present.waits, present.rows["not_before"] - present.now, 0)
        times = put_off(times, begin, begin)
        for closures, places in self._calendars:
            times[:, places] = self._keep_clear(closures, places, times[:, places])
        return times

    def after_dependencies(self, times: Floats) -> Floats:
        """The likely start follows their likely finishes, and the 90% start their 90% finishes."""
        present = self._present
        if len(present.after) == 0:
            return times
        calendar = {place: own for own, places in self._calendars for place in places.tolist()}
        wait, remaining, p90_wait, p90_remaining = columns = times.tolist()
        # This is `put_off` on plain numbers, since the tasks of an array can form a long chain.
        for job, awaited in _parents_first(present.after[present.waits[present.after[:, 0]]]):
            start = max(wait[job], *[remaining[other] for other in awaited])
            late = max(p90_wait[job], start, *[p90_remaining[other] for other in awaited])
            if (start, late) == (wait[job], p90_wait[job]):
                continue
            finish = remaining[job] + (start - wait[job])
            own = [start, finish, late, max(p90_remaining[job] + (late - p90_wait[job]), finish)]
            if (closures := calendar.get(job)) and present.now + start < closures.until[-2]:
                own = self._keep_clear(closures, np.array([job]), np.c_[own])[:, 0].tolist()
            for column, time in zip(columns, own, strict=True):
                column[job] = time
        return np.array(columns)

    @cached_property
    def _calendars(self) -> list[tuple[Closures, Ints]]:
        """The rows for which reservations will leave no room at some time."""
        present, rows = self._present, self._present.rows
        if not present.spec.rules.reservations:
            return []
        own = np.flatnonzero(rows["ordinary"])
        _, first, request = np.unique(rows["request"][own], return_index=True, return_inverse=True)
        alike: dict[bytes, tuple[Closures, list[int]]] = {}
        for at, terms in enumerate(present.terms_of(rows["id"][own[first]])):
            if np.isfinite(terms.closures.next_start(present.now)):
                key = np.concatenate(terms.closures).tobytes()
                alike.setdefault(key, (terms.closures, []))[1].append(at)
        return [(closures, own[np.isin(request, some)]) for closures, some in alike.values()]

    def _keep_clear(self, closures: Closures, places: Ints, times: Floats) -> Floats:
        spec, now, rows = self._present.spec, self._present.now, self._present.rows.take(places)
        run, done, planned = self._runs[places], rows["done"], rows["estimate"]
        if spec.watched:
            planned = np.where(np.isinf(rows["limit"]), np.maximum(planned, run), rows["limit"])
        near = closures.next_start(now) < now + times[3] + planned
        # One that was started all the same is not ended by the reservation.
        begins = rows["running"] | ((times[0] == 0) & (not spec.watched))
        moves = near & ~(begins & (closures.first_open(now, np.maximum(planned - done, 0)) > now))
        job = Lengths(planned, run, done, self._requeued[places])
        (wait, p90_wait), (left, p90) = closures.keep_clear(now, times[::2], times[1::2], job)
        return np.where(moves, [wait, left, p90_wait, np.maximum(p90, left)], times)


def _parents_first(pairs: Ints) -> Iterator[tuple[int, list[int]]]:
    """Each dependant with those that it waits for. Jobs in or behind a circle are left out."""
    awaited, dependants = defaultdict(list), defaultdict(list)
    for job, other in pairs.tolist():
        awaited[job].append(other)
        dependants[other].append(job)
    unsettled = {job: len(others) for job, others in awaited.items()}
    settled = [job for job in dependants if job not in awaited]
    while settled:
        for job in dependants.get(settled.pop(), ()):
            unsettled[job] -= 1
            if not unsettled[job]:
                yield job, awaited[job]
                settled.append(job)
