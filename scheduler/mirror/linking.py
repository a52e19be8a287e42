"""Says of each waiting job of a mirrored queue what it waits for, and whether it gets times."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.entries import Entries
from queuetune.scheduler.mirror.prospects import NEVER, Prospects, own_start
from queuetune.scheduler.mirror.reasons import THROTTLED, cause_of
from queuetune.traces.queues.queue_state import QueuedJob, SkippedRow, awaited_by, task_ranges

# A wait for a large array is a wait for the tasks that start last. All such waits share a budget.
_AWAITED_TASKS, _LEAST_AWAITED, _MOST_AWAITED = 50_000, 4, 1000
_TOLD = (
    *("phase", "released", "open_dependencies", "on_hold", "allocation"),
    *("not_before", "pending", "scheduler_start"),
)
_told = attrgetter(*_TOLD)

Listed = Mapping[str, tuple[Job, QueuedJob]]


def link(
    cluster: Cluster, at: float, listed: Listed, entries: Entries, unread: Sequence[SkippedRow]
) -> None:
    waiting = {key: both for key, both in listed.items() if both[1].state != "running"}
    prospects = Prospects(cluster, at)
    ties = _Ties({job.spec.id: prospects.earliest(job, given) for job, given in waiting.values()})
    if dependants := {key: both for key, both in waiting.items() if both[1].after}:
        jobs = {job.spec.key or "": job for job in cluster.jobs.values() if job.unfinished}
        jobs |= {key: job for key, (job, _) in listed.items()}
        ties.follow(dependants, jobs, _ends(entries, unread, jobs, at))
    ties.throttle(listed.values())
    ties.break_cycles()
    for job, given in waiting.values():
        id_, state = job.spec.id, job.state
        earliest, awaited = ties.earliest[id_], ties.awaited.get(id_)
        on_hold = earliest == NEVER
        blocked = on_hold or bool(awaited)
        seen = (
            "blocked" if blocked else "waiting",
            None if blocked else job.last_submitted,
            sorted(awaited) if awaited else [],
            on_hold,
            0.0,
            given.not_before if on_hold else earliest or None,
            given.reason,
            given.scheduler_start,
        )
        is_known = id_ in cluster.jobs
        if seen != (was := _told(state)) or not is_known:
            state.priority = given.priority
            for name, value in zip(_TOLD, seen, strict=True):
                setattr(state, name, value)
            (cluster.restate if is_known and state.phase == was[0] else cluster.update)(job)
        elif state.priority != given.priority:
            cluster.rerank(job, given.priority)


def set_aside(cluster: Cluster, job: Job, why: str) -> None:
    """A waiting job of which nothing reliable is known any more keeps its place, with no times."""
    state = job.state
    if (state.phase, state.on_hold, state.pending) != ("blocked", True, why):
        state.phase, state.on_hold, state.pending = "blocked", True, why
        state.released, state.open_dependencies, state.scheduler_start = None, [], None
        cluster.update(job)


class _Ties:
    """By the ids of the waiting jobs."""

    def __init__(self, earliest: dict[int, float]) -> None:
        self.earliest = earliest
        self.awaited: dict[int, set[int]] = {}

    def follow(
        self, dependants: Listed, jobs: Mapping[str, Job], ends: Mapping[str, float]
    ) -> None:
        """`ends` are of the jobs and arrays that no play has."""
        arrays: dict[str, list[int]] = defaultdict(list)
        for job in sorted(jobs.values(), key=lambda job: (not job.running, job.spec.id)):
            if job.spec.array:
                arrays[job.spec.array].append(job.spec.id)
        waits = sum(name in arrays for _, given in dependants.values() for name in given.after)
        last = min(max(_AWAITED_TASKS // max(waits, 1), _LEAST_AWAITED), _MOST_AWAITED)
        held = {
            job.spec.id
            for job in jobs.values()
            if self.earliest.get(job.spec.id, NEVER if job.state.on_hold else 0) == NEVER
        }
        first_held = {name: [x for x in ids if x in held][:1] for name, ids in arrays.items()}
        for key, (job, given) in dependants.items():
            awaited, id_ = set[int](), job.spec.id
            # A job that is listed nowhere has ended, unless the scheduler still waits for it.
            unlisted = NEVER if cause_of(given.reason).kind == "dependency" else 0.0
            for name in awaited_by(key, given):
                if name in jobs:
                    awaited.add(jobs[name].spec.id)
                elif name in arrays:
                    awaited.update(arrays[name][-last:], first_held[name])
                end = ends.get(name, 0.0 if name in jobs or name in arrays else unlisted)
                self.earliest[id_] = max(self.earliest[id_], end)
            if awaited:
                self.awaited[id_] = awaited
        self._hold(held | {id_ for id_ in self.earliest if self.earliest[id_] == NEVER})

    def throttle(self, listed: Iterable[tuple[Job, QueuedJob]]) -> None:
        """Where n tasks may run at once, each waits for the nth before it. Held ones take none."""
        arrays: dict[str, list[tuple[Job, QueuedJob]]] = defaultdict(list)
        for job, given in listed:
            if job.spec.array:
                arrays[job.spec.array].append((job, given))
        for tasks in arrays.values():
            running = sorted((job for job, _ in tasks if job.running), key=_latest_end)
            if throttle := _throttle(tasks, len(running)):
                ids = (job.spec.id for job, _ in tasks if not job.running)
                line = [job.spec.id for job in running[-throttle:]]
                line += sorted(id_ for id_ in ids if self.earliest[id_] != NEVER)
                for earlier, later in zip(line, line[throttle:], strict=False):
                    self.awaited.setdefault(later, set()).add(earlier)

    def break_cycles(self) -> None:
        """Jobs that wait for each other never start."""
        if not any(max(awaited) >= id_ for id_, awaited in self.awaited.items()):
            return
        unmet = {
            id_: sum(x in self.awaited for x in awaited) for id_, awaited in self.awaited.items()
        }
        dependants, met = self._dependants(), [id_ for id_ in unmet if not unmet[id_]]
        while met:
            for id_ in dependants.get(met.pop(), ()):
                unmet[id_] -= 1
                met += [] if unmet[id_] else [id_]
        self._hold({id_ for id_ in unmet if unmet[id_]})

    def _dependants(self) -> dict[int, list[int]]:
        dependants = defaultdict(list)
        for id_, awaited in self.awaited.items():
            for other in awaited:
                dependants[other].append(id_)
        return dependants

    def _hold(self, ids: set[int]) -> None:
        """These jobs get no times, and nor does any that waits for them, however many steps off."""
        if not ids:
            return
        dependants, left = self._dependants(), list(ids)
        while left:
            if (id_ := left.pop()) in self.earliest:
                self.earliest[id_] = NEVER
            left += dependants.pop(id_, ())


def _latest_end(job: Job) -> tuple[float, int]:
    return (job.state.resumed or 0) + (job.spec.time_limit or NEVER), job.spec.id


def _throttle(tasks: Sequence[tuple[Job, QueuedJob]], running: int) -> int | None:
    """squeue drops it from a range into which it merges a task, and from a task listed alone."""
    for _, given in tasks:
        if stated := (given.tasks and task_ranges(given.tasks)[1]) or given.array_throttle:
            return stated
    remembered = next(filter(None, (job.spec.array_throttle for job, _ in tasks)), 0)
    if any(cause_of(given.reason) is THROTTLED for job, given in tasks if not job.running):
        return max(running, remembered, 1)
    return remembered if remembered >= running else None


def _ends(
    entries: Entries, unread: Sequence[SkippedRow], jobs: Mapping[str, Job], at: float
) -> dict[str, float]:
    """By when each job or array that is left out will have ended. 0 for those that have."""
    finished = (given for given in entries.batch.jobs if given.state == "finished")
    ends = {name: 0.0 for given in finished for name in (given.id, given.array) if name}
    for given, _ in entries.skipped:
        if not given.has_ended and given.id not in jobs:
            start = own_start(given, at) if given.state == "waiting" and not given.tasks else NEVER
            if given.state == "running":
                start = at if given.started is None else min(given.started, at)
            for name in filter(None, (given.id, given.array)):
                end = max(start + (given.time_limit or NEVER), at)
                ends[name] = max(ends.get(name, 0), end)
    ends |= {given.id: NEVER for given, _ in entries.cut if not given.has_ended}
    for row in unread:
        if row.id not in jobs:
            ends[row.id] = ends[re.sub(r"[_+]\d+$", "", row.id)] = NEVER
    return ends
