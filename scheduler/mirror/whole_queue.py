"""Brings a cluster in step with the whole queue of an outside scheduler."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any, cast

from queuetune.base.errors import ConflictError
from queuetune.scheduler.cluster import MAX_UNFINISHED_JOBS, Cluster
from queuetune.scheduler.job import MIN_RUN_SECONDS, Job, JobSpec, Phase, earlier_run_key
from queuetune.scheduler.views import Receipt, Skipped
from queuetune.simulator.model.job_fields import MIN_GPUS
from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.traces.queues.queue_state import (
    MAX_DEPENDENCIES,
    JobBatch,
    QueuedJob,
    QueueState,
    task_ranges,
)

_LISTED_SKIPS = 1000
_CLOCK_SKEW = 3600.0
# A job is requeued once its last run has been cleaned up. Much later, it is another with that id.
_LONGEST_CLEAN_UP = 3600.0
# A wait for a whole array is a wait for the tasks that start last.
_AWAITED_TASKS = 4
_COPIED = (QueuedJob.model_fields.keys() & JobSpec.model_fields.keys()) - {"id", "submitted"}

Lookup = Callable[[Collection[str]], Mapping[str, Job]]
"""Finds ended jobs by the keys that they are stored under."""
_Entry = tuple[str, QueuedJob]


class NotWatchedError(ConflictError):
    """A queue came for a cluster that mirrors none, from a caller who may not change that."""


def start_mirroring(cluster: Cluster, scheduler: str) -> None:
    """From now on only that scheduler's queue says what the cluster holds."""
    if cluster.spec.watched == scheduler:
        return
    cluster.refuse_if_watched(f"Give the queue of {scheduler} a cluster of its own.")
    if stray := next((job for job in cluster.jobs.values() if not job.spec.key), None):
        raise ConflictError(
            f"Job {stray.id} of cluster {cluster.name} has no key, so no queue could list it. "
            "Wait for it, cancel it, or give the queue a cluster of its own."
        )
    cluster.reconfigure(cluster.spec.replace(watched=scheduler))


def stop_mirroring(cluster: Cluster) -> None:
    """The cluster takes jobs of its own again. Should the queue come back, its jobs go on."""
    for job in list(cluster.jobs.values()):
        cluster.close(job, "cancelled", "The cluster stopped mirroring its queue.", cluster.now)
        # Its run was not seen to end, so nothing may be learned from it.
        job.state.started = job.state.resumed = None
        job.state.done, job.state.presumed, job.state.lost_runs = 0.0, True, []
        cluster.update(job)
    cluster.reconfigure(cluster.spec.replace(watched=None))


def take_batch(
    cluster: Cluster, batch: JobBatch, lookup: Lookup, at: float, whole: bool
) -> Receipt:
    """Record what the scheduler says. If the batch is `whole`, the jobs it lacks have ended."""
    return _Mirror(cluster, at).take(batch, lookup, whole)


class _Mirror:
    def __init__(self, cluster: Cluster, at: float) -> None:
        self._cluster, self._at = cluster, at
        self._known = {job.spec.key or "": job for job in cluster.jobs.values()}
        self._listed: dict[str, QueuedJob] = {}
        """The unfinished jobs of the batch."""
        self._skipped: list[tuple[QueuedJob, str]] = []
        self._ended: dict[int, Job] = {}

    def take(self, batch: JobBatch, lookup: Lookup, whole: bool) -> Receipt:
        cluster, last_job = self._cluster, self._cluster.last_job
        entries = self._runs(batch)
        if sum(not given.has_ended for _, given in entries) > MAX_UNFINISHED_JOBS:
            raise ConflictError(
                f"The queue has over {MAX_UNFINISHED_JOBS:,} unfinished jobs, which is the "
                "limit. Give each partition a cluster of its own."
            )
        wanted = {key for key, _ in entries if key not in self._known}
        wanted |= {earlier_run_key(key, one.submitted) for key, one in entries if one.has_ended}
        self._known.update(lookup(wanted))
        for key, given in entries:
            if job := self._job_of(key, given):
                self._follow(job, key, given)
        unread = batch.skipped if isinstance(batch, QueueState) else ()
        if whole:
            present = self._listed.keys() | {row.id for row in unread}
            for job in list(cluster.jobs.values()):
                if job.unfinished and job.spec.key not in present:
                    phase: Phase = "finished" if job.running else "cancelled"
                    self._presume_ended(job, phase, "It left the queue.", self._at)
        # The ledger takes jobs in the order that they ended.
        for job in sorted(self._ended.values(), key=lambda job: (job.state.ended, job.id)):
            cluster.update(job)
        if self._listed:
            self._link()
        added = cluster.last_job - last_job
        skips = sorted(self._skipped, key=lambda skip: skip[0].gpus == 0)[:_LISTED_SKIPS]
        return Receipt(
            added=added,
            changed=len(cluster.changed) - added,
            unfinished=len(cluster.jobs),
            skipped=(
                *(Skipped(id=row.id, reason=row.reason) for row in unread),
                *(Skipped(id=given.id, reason=reason) for given, reason in skips),
            )[:_LISTED_SKIPS],
            skipped_total=len(unread) + sum(given.count for given, _ in self._skipped),
        )

    def _runs(self, batch: JobBatch) -> list[_Entry]:
        """One entry for each run, oldest first. Word of its end beats word that it goes on."""
        runs: dict[tuple[str, float | None], QueuedJob] = {}
        for given in batch.jobs:
            if reason := self._fault(given):
                self._skipped.append((given, reason))
                continue
            for key in _keys(given):
                run = (key, given.submitted)
                if given.has_ended or run not in runs or not runs[run].has_ended:
                    runs[run] = given
        entries = [(key, given) for (key, _), given in runs.items()]
        return sorted(entries, key=lambda entry: self._submitted(entry[1]))

    def _fault(self, given: QueuedJob) -> str | None:
        if given.gpus < MIN_GPUS and (given.gpus or not self._cluster.spec.terms.competes(given)):
            return "It asks for no GPUs."
        if max(given.submitted or 0, given.started or 0, given.ended or 0) > self._at + _CLOCK_SKEW:
            return "Its times lie in the future. Check the clocks, and give Unix seconds."
        if given.started is not None and given.ended is not None and given.ended < given.started:
            return "It ends before it starts."
        if given.tasks and len(given.id) > MAX_LABEL - 10:
            return "Its id is too long for an array."
        total = self._cluster.spec.gpus
        if given.gpus > total:
            return f"It asks for {given.gpus:g} GPUs, and the cluster has {total:,}."
        return None

    def _submitted(self, given: QueuedJob) -> float:
        times = (given.submitted, given.started, given.ended)
        return min((time for time in times if time is not None), default=self._at)

    def _job_of(self, key: str, given: QueuedJob) -> Job | None:
        """The record of this run, made if there is none."""
        job, submitted = self._known.get(key), self._submitted(given)
        keep = self._cluster.spec.keep_ended
        if job and not job.state.watched:
            # It was submitted here, some time after its scheduler had it.
            if not (job.unfinished and self._cluster.spec.watched):
                return None
            job.state.watched = True
            self._cluster.revise(job, submitted=min(submitted, job.spec.submitted))
            return job
        if job and given.submitted is not None and self._is_run_of(job, key, given):
            return self._join(job, given)
        if job and given.submitted is not None and submitted > job.spec.submitted:
            if job.unfinished:
                self._presume_ended(job, "failed", "It was requeued.", min(submitted, self._at))
            self._supersede(job)
        elif job and (given.submitted is None or submitted == job.spec.submitted):
            return job
        elif job and not given.has_ended:
            self._cluster.revise(job, submitted=submitted)
            return job
        elif job:
            earlier = self._known.get(earlier_run_key(key, submitted))
            return earlier or self._supersede(self._add(key, given))
        elif keep and (given.ended or self._at) < self._at - keep:
            return None
        self._known[key] = self._add(key, given)
        return self._known[key]

    def _is_run_of(self, job: Job, key: str, given: QueuedJob) -> bool:
        """Whether preemption ties this run to the job, which is then promised and scored once."""
        state, submitted = job.state, self._submitted(given)
        if job.spec.submitted <= submitted <= job.last_submitted:
            return state.resubmitted is not None
        if given.user != job.spec.user or earlier_run_key(key, submitted) in self._known:
            return False
        if submitted < job.spec.submitted:
            return given.preempted and job.spec.submitted - (given.ended or 0) < _LONGEST_CLEAN_UP
        if state.ended is not None and submitted - state.ended > _LONGEST_CLEAN_UP:
            return False
        # With no word of how its run ended, a preemption is the likeliest.
        unheard = job.unfinished or state.presumed
        return state.preempted or (unheard and bool(self._cluster.spec.preemption_of(job.spec)))

    def _join(self, job: Job, given: QueuedJob) -> Job | None:
        """The job, unless the run is one that it has lost."""
        cluster, state, submitted = self._cluster, job.state, self._submitted(given)
        if submitted > job.last_submitted:
            end = min(submitted, self._at) if state.ended is None else state.ended
            if (start := job.last_start) is not None:
                _note_lost_run(job, start, min(end, submitted))
            cluster.reopen(job, max(end, state.since))
            state.done = state.debt = 0.0
            state.resubmitted, state.progress = submitted, None
            self._ended.pop(job.id, None)
            cluster.update(job)
        if submitted == job.last_submitted:
            return job
        state.resubmitted = job.last_submitted
        if submitted < job.spec.submitted:
            cluster.revise(job, submitted=submitted)
        if given.started is not None and given.ended is not None:
            had = list(state.lost_runs)
            _note_lost_run(job, given.started, given.ended)
            if state.lost_runs != had:
                if job.id in cluster.ledger.jobs:
                    cluster.forget({job.id})
                cluster.update(job)
        return None

    def _add(self, key: str, given: QueuedJob) -> Job:
        cluster = self._cluster
        cluster.last_job += 1
        fields = {"id": cluster.last_job, "key": key, "submitted": self._submitted(given)}
        job = cluster.estimated(JobSpec(**_spec_fields(given), **fields))
        job.state.watched, job.state.priority = True, given.priority
        cluster.changed[job.id] = job
        return job

    def _supersede(self, job: Job) -> Job:
        job.state.superseded = True
        self._cluster.revised.add(job.id)
        self._cluster.changed[job.id] = job
        return job

    def _follow(self, job: Job, key: str, given: QueuedJob) -> None:
        cluster, state = self._cluster, job.state
        if given.has_ended:
            self._listed.pop(key, None)
            if job.unfinished or state.presumed:
                self._end(job, given)
            return
        if not job.unfinished:
            assert state.ended is not None
            if given.started is not None and given.started <= state.ended and not state.presumed:
                return
            state.done *= state.presumed
            cluster.reopen(job, state.ended)
        self._listed[key] = given
        fields = _spec_fields(given, job.spec)
        if not fields.items() <= vars(job.spec).items():
            cluster.revise(job, **fields)
        if given.state == "running":
            started = state.resumed if given.started is None and job.running else given.started
            if not job.running or state.held != given.gpus or state.resumed != started:
                self._run(job, given, started)
        elif job.running:
            state.allocation = 0.0
            cluster.hold(job, 0.0, max(self._at, state.since))
            if given.earlier_seconds is not None:
                state.done = given.earlier_seconds * state.full_rate
                cluster.update(job)
        elif given.earlier_seconds and job.id not in cluster.jobs:
            state.done = given.earlier_seconds * state.full_rate

    def _run(self, job: Job, given: QueuedJob, started: float | None) -> None:
        """Its present attempt began at `started`, or else since the last queue."""
        state = job.state
        started = self._at if started is None else started
        if state.resumed != started:
            state.attempts += 1
            state.preemptions += job.running
            before = state.resumed if job.running else None
            if (
                before is not None
                and before < started
                and self._cluster.spec.preemption_of(job.spec)
            ):
                _note_lost_run(job, before, started)
        if given.earlier_seconds is not None:
            state.done = given.earlier_seconds * state.full_rate
        elif state.resumed == started:
            state.done = max(state.done - (state.since - started) * state.full_rate, 0.0)
        elif job.running:
            state.done = 0.0
        if state.started is None or not (state.done or state.lost_runs):
            state.started = started
        state.resumed = state.since = state.last_scheduled = started
        state.held = state.allocation = given.gpus
        state.phase, state.rate = "running", state.full_rate
        state.released, state.open_dependencies = job.last_submitted, []
        state.on_hold, state.pending, state.not_before = False, "", None
        state.scheduler_start = None
        if not given.has_ended:
            self._cluster.update(job)

    def _end(self, job: Job, given: QueuedJob) -> None:
        state = job.state
        ended = given.ended if given.ended is not None else max(self._at, state.since)
        if given.started is not None:
            self._run(job, given, given.started)
        if given.time_limit and given.time_limit != job.spec.time_limit:
            job.spec = job.spec.model_copy(update={"time_limit": given.time_limit})
            self._cluster.revised.add(job.id)
        phase = cast(Phase, given.state)
        self._cluster.close(job, phase, given.reason or None, max(ended, state.resumed or 0))
        state.presumed, state.preempted = False, given.preempted and given.started is not None
        self._ended[job.id] = job

    def _presume_ended(self, job: Job, phase: Phase, reason: str, time: float) -> None:
        self._cluster.close(job, phase, reason, max(time, job.state.since))
        job.state.presumed = True
        self._ended[job.id] = job

    def _link(self) -> None:
        """Say of each waiting job what it waits for."""
        jobs = {key: self._known[key] for key in self._listed}
        arrays: dict[str, list[Job]] = defaultdict(list)
        for job in sorted(jobs.values(), key=lambda job: job.id):
            if job.spec.array:
                arrays[job.spec.array].append(job)
        turns = self._throttles(arrays)
        outside = {given.id: given for given, _ in self._skipped if not given.has_ended}
        for key, job in sorted(jobs.items(), key=lambda item: item[1].id):
            given, state = self._listed[key], job.state
            if job.running:
                continue
            awaited, not_before = [*turns.get(job.id, ())], given.not_before
            for name in given.after:
                awaited += [jobs[name]] if name in jobs else arrays.get(name, [])[-_AWAITED_TASKS:]
                if (other := outside.get(name)) and other.started and other.time_limit:
                    not_before = max(not_before or 0, other.started + other.time_limit)
            on_hold = given.state == "held" or any(other.state.on_hold for other in awaited)
            # When a reservation lets its own jobs start is not modelled.
            on_hold |= bool(given.reservation)
            # Predictions follow dependencies only to lower ids, which rules out a cycle.
            for later in (other.state for other in awaited if other.id > job.id):
                left = (later.predicted - later.done_by(self._at)) / later.full_rate
                not_before = max(not_before or 0, self._at + left)
            awaited = [other for other in awaited if other.id < job.id]
            blocked = on_hold or bool(awaited)
            seen = {
                "phase": "blocked" if blocked else "waiting",
                "released": None if blocked else job.last_submitted,
                "open_dependencies": sorted({other.id for other in awaited}),
                "on_hold": on_hold,
                "allocation": 0.0,
                "not_before": not_before,
                "priority": given.priority,
                "pending": given.reason,
                "scheduler_start": given.scheduler_start,
            }
            known = job.id in self._cluster.jobs
            if not known or any(getattr(state, name) != value for name, value in seen.items()):
                for name, value in seen.items():
                    setattr(state, name, value)
                self._cluster.update(job)

    def _throttles(self, arrays: Mapping[str, list[Job]]) -> dict[int, tuple[Job]]:
        """Where n tasks may run at once, each waits for the nth before it."""
        ranges = {(given.id, given.tasks) for given in self._listed.values() if given.tasks}
        turns: dict[int, tuple[Job]] = {}
        for array, tasks in ranges:
            if throttle := _throttle(tasks):
                members = arrays[array]
                turns |= {b.id: (a,) for a, b in zip(members, members[throttle:], strict=False)}
        return turns


def _note_lost_run(job: Job, start: float, end: float) -> None:
    """Later word of the same run's end replaces the guess."""
    state = job.state
    state.lost_runs = sorted((dict(state.lost_runs) | {start: max(end, start)}).items())
    state.started = state.lost_runs[0][0]
    state.preemptions = max(state.preemptions, len(state.lost_runs))
    state.attempts = max(state.attempts, len(state.lost_runs) + (job.last_start is not None))


def _keys(given: QueuedJob) -> list[str]:
    if given.tasks is None:
        return [given.id]
    return [f"{given.id}_{index}" for part in task_ranges(given.tasks)[0] for index in part]


# Every task of a range asks.
@lru_cache(16)
def _throttle(tasks: str) -> int | None:
    return task_ranges(tasks)[1]


def _spec_fields(given: QueuedJob, known: JobSpec | None = None) -> dict[str, Any]:
    values = vars(given)
    fields = {name: values[name] for name in _COPIED}
    fields["duration"] = given.duration and max(given.duration, MIN_RUN_SECONDS)
    if given.tasks:
        fields |= {"array": given.id, "array_throttle": _throttle(given.tasks)}
    if known:
        # A scheduler stops listing a dependency once it is met, and may list a task alone.
        fields["after"] = tuple(dict.fromkeys(known.after + given.after))[-MAX_DEPENDENCIES:]
        for name in ("array", "array_throttle"):
            fields[name] = fields.get(name) or getattr(known, name)
    return fields
