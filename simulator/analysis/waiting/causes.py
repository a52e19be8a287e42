"""Gives each second of each wait to the first cause that holds then.

Jobs that the same things stop are taken together, and what holds when is worked out once for all
of them. So the cost does not grow with the length of the queue.
"""

from collections import defaultdict
from functools import cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.simulator.analysis.waiting.limits import limits_in_force
from queuetune.simulator.analysis.waiting.reserved import Reserved
from queuetune.simulator.analysis.waiting.room import Room, Shortage
from queuetune.simulator.analysis.waiting.schedule import Schedule, rows_of_each
from queuetune.simulator.analysis.waiting.spans import NEVER, Spans
from queuetune.simulator.analysis.waiting.stops import Limit, Stops
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.model.sites.site import Site

Cause = Literal["held", "outage", "cap", "full", "fragmented", "behind", "unknown"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
# A record's times are rounded, so a job may seem to start just before one that it waited for ends.
_ROUNDING_SECONDS = 2.0


class AtCap(NamedTuple):
    """Some of the jobs that waited at one limit."""

    limit: Limit
    rows: Ints
    seconds: Floats
    with_room: Floats
    """Those of the seconds in which the nodes had room for the job."""


class _Open(NamedTuple):
    """Jobs that are alike, and when one of them waited with nothing but room to wait for."""

    rows: Ints
    spans: Spans
    need: int
    strict_queue: str | None


class WaitCauses:
    def __init__(self, schedule: Schedule, site: Site) -> None:
        self.schedule, jobs = schedule, schedule.jobs
        self.seconds: dict[Cause, Floats] = {cause: np.zeros(len(jobs)) for cause in CAUSES}
        """By job."""
        self.at_caps: list[AtCap] = []
        self.eligible = _after_dependencies(schedule)
        self.seconds["held"] += np.nan_to_num(jobs.time_held) + (self.eligible - jobs.submit_time)
        stops, self.breaches, quotas = limits_in_force(schedule, site)
        self.room = room = Room(schedule, site, quotas)
        self.misfits = room.misfits
        self._shortage = cache(lambda need: room.shortage(room.needs[need]))
        self._reserved = Reserved(site, room)
        self._limits = _limits_that_reach(schedule, site)
        self._wanting: defaultdict[frozenset[int], list[Spans]] = defaultdict(list)
        """When jobs waited for room, by the node groups that they may use."""
        self._stuck: defaultdict[str | None, list[Spans]] = defaultdict(list)
        """When jobs waited for quota, by their strict queue."""

        throttles, throttle_of = _throttles(schedule)
        waiting = np.flatnonzero(schedule.start > self.eligible)
        limit_of = np.unique(self._limits[waiting], return_inverse=True)[1]
        alike = groups(throttle_of[waiting], stops.of_job[waiting], room.of_job[waiting], limit_of)
        self._share_out_the_rest(
            [
                self._take_own_causes(
                    rows,
                    throttles[throttle_of[rows[0]]],
                    stops.kinds[stops.of_job[rows[0]]],
                    int(room.of_job[rows[0]]),
                )
                for rows in (waiting[places] for places in rows_of_each(alike))
            ]
        )

    def _take_own_causes(self, rows: Ints, throttled: Spans, stops: Stops, need: int) -> _Open:
        current_stop().check()
        wait, shortage = (self.eligible[rows], self.schedule.start[rows]), self._shortage(need)
        left = Spans.covering(*wait)

        def take(cause: Cause, spans: Spans, limit: Limit | None = None) -> Spans:
            nonlocal left
            if taken := left & spans:
                left, seconds = left - taken, taken.seconds(*wait)
                self.seconds[cause][rows] += seconds
                if limit:
                    spare = taken - stops.spent
                    with_room = spare.seconds(*wait) if stops.spent else seconds
                    with_room = with_room - spare.seconds(*wait, shortage.blocked)
                    self.at_caps.append(AtCap(limit, rows, seconds, with_room))
                    self._stuck[stops.strict_queue].append(taken)
            return taken

        take("held", throttled)
        asked, time_limit = self.room.needs[need], self._limits[rows[0]]
        take("outage", self._reserved.all_nodes(asked, time_limit))
        for limit, spans in stops.caps:
            take("cap", spans, limit)
        for limit, spans in stops.shared:
            taken = take("cap", (left & spans) - shortage.full, limit)
            self._wanting[shortage.groups].append(taken)
        take("outage", self._reserved.the_rest(asked, time_limit, left) - shortage.blocked)
        return _Open(rows, left, need, stops.strict_queue)

    def _share_out_the_rest(self, kinds: list[_Open]) -> None:
        by_need: defaultdict[int, list[Spans]] = defaultdict(list)
        for kind in kinds:
            by_need[kind.need].append(kind.spans)
        for need, parts in by_need.items():
            shortage = self._shortage(need)
            self._wanting[shortage.groups].append(Spans.any_of(parts) & shortage.blocked)
        wanting = {own: Spans.any_of(parts) for own, parts in self._wanting.items()}

        @cache
        def rivals(own: frozenset[int], strict_queue: str | None) -> Spans:
            """A job holds up only those that may use some of the same nodes."""
            stuck = self._stuck[strict_queue] if strict_queue else []
            return Spans.any_of([*stuck, *(x for theirs, x in wanting.items() if theirs & own)])

        @cache
        def behind(shortage: Shortage, strict_queue: str | None) -> Spans:
            return rivals(shortage.groups, strict_queue) - shortage.blocked

        for rows, spans, need, strict_queue in kinds:
            wait, shortage = (self.eligible[rows], self.schedule.start[rows]), self._shortage(need)
            full = blocked = spans.seconds(*wait, shortage.full)
            if shortage.blocked is not shortage.full:
                blocked = spans.seconds(*wait, shortage.blocked)
            queued = spans.seconds(*wait, behind(shortage, strict_queue))
            self.seconds["full"][rows] = full
            self.seconds["fragmented"][rows] = blocked - full
            self.seconds["behind"][rows] = queued
            self.seconds["unknown"][rows] = spans.seconds(*wait) - blocked - queued


def _limits_that_reach(schedule: Schedule, site: Site) -> Floats:
    """By job: its time limit, if that ever reached into a reservation while it waited. Else 0."""
    jobs = schedule.jobs
    limits = np.where(np.isnan(jobs.time_limit), jobs.duration, jobs.time_limit)
    begins = np.sort([float(each.start) for each in site.reservations])
    reaches = begins.searchsorted(schedule.start + limits) > begins.searchsorted(jobs.submit_time)
    return np.where(reaches, limits, 0)


def _after_dependencies(schedule: Schedule) -> Floats:
    """By job. It did not wait for the end of one that was still running when it started."""
    first, awaited = schedule.jobs.dependencies
    rows = np.arange(len(schedule.start)).repeat(np.diff(first))
    ends, eligible = schedule.end[awaited], schedule.jobs.submit_time.copy()
    waited = ends <= schedule.start[rows] + _ROUNDING_SECONDS
    np.maximum.at(eligible, rows[waited], ends[waited])
    return np.asarray(np.minimum(eligible, schedule.start))


def _throttles(schedule: Schedule) -> tuple[list[Spans], Ints]:
    """When an array ran as many tasks as it may, and which of those holds for each job."""
    arrays, of_job = schedule.sorted_by(lambda job: job.array)
    pairs = zip(arrays, rows_of_each(of_job), strict=True)
    tasks = {array: schedule.running(rows, "jobs") for array, rows in pairs if array}
    return schedule.sorted_by(lambda x: tasks[x.array].above(x.throttle - 1) if x.array else NEVER)
