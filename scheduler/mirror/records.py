"""Finds each run's record in a cluster, or makes one, and brings it up to date."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import MIN_RUN_SECONDS, Job, JobSpec, Phase, earlier_run_key
from queuetune.scheduler.mirror.entries import Entry, after_loss, submitted_at
from queuetune.traces.queues.queue_state import MAX_DEPENDENCIES, QueuedJob, awaited_by, task_ranges

# A job is requeued once its last run has been cleaned up. Much later, it is another with that id.
_LONGEST_CLEAN_UP = 3600.0
_COPIED = sorted(
    (QueuedJob.model_fields.keys() & JobSpec.model_fields.keys()) - {"id", "submitted"}
)
_copied = itemgetter(*_COPIED)
_asked = itemgetter(*(name for name in _COPIED if name not in ("after", "array")))


class Records:
    def __init__(self, cluster: Cluster, known: Mapping[str, Job], at: float) -> None:
        self._cluster, self._at = cluster, at
        self.known = dict(known)
        """By the keys that they are stored under."""
        self.listed: dict[str, tuple[Job, QueuedJob]] = {}
        """The unfinished jobs that have been taken."""
        self._ended: dict[int, Job] = {}

    def take(self, runs: Sequence[Entry]) -> None:
        # A job that goes on keeps its record, whatever is said of the run that it has lost.
        for key, given in runs:
            job = self.known.get(key)
            is_later = job and (given.submitted or 0) > job.last_submitted
            if job and is_later and job.unfinished and not given.has_ended:
                self._take(key, given)
        for key, given in runs:
            self._take(key, given)

    def _take(self, key: str, given: QueuedJob) -> None:
        if (job := self.known.get(key)) and job.state.preempted:
            given = after_loss(given, job.last_submitted, job.state.ended)
        if job := self._job_of(key, given):
            self._follow(job, key, given)

    def close(self) -> None:
        """The ledger takes jobs in the order that they ended."""
        for job in sorted(self._ended.values(), key=lambda job: (job.state.ended, job.id)):
            self._cluster.update(job)

    def _job_of(self, key: str, given: QueuedJob) -> Job | None:
        """The record of this run, made if there is none."""
        job, submitted = self.known.get(key), submitted_at(given, self._at)
        keep = self._cluster.spec.keep_ended
        if job and not job.state.watched:
            # It was submitted here, some time after its scheduler had it.
            if not (job.unfinished and self._cluster.spec.watched):
                return None
            job.state.watched = True
            self._cluster.revise(job, submitted=min(submitted, job.spec.submitted))
            return job
        if job and job.unfinished and given.submitted == job.last_submitted:
            return job
        if job and given.submitted is not None and self._is_run_of(job, key, given):
            return self._join(job, key, given)
        if job and given.submitted is not None and submitted > job.spec.submitted:
            if job.unfinished:
                self.presume_ended(
                    job, "failed", "Another job has its id.", min(submitted, self._at)
                )
            self._supersede(job)
        elif job and (given.submitted is None or submitted == job.spec.submitted):
            return job
        elif job and not given.has_ended:
            self._cluster.revise(job, submitted=submitted)
            return job
        elif job:
            earlier = self.known.get(earlier_run_key(key, submitted))
            return earlier or self._supersede(self._add(key, given))
        elif keep and (given.ended or self._at) < self._at - keep:
            return None
        self.known[key] = self._add(key, given)
        return self.known[key]

    def _is_run_of(self, job: Job, key: str, given: QueuedJob) -> bool:
        """Whether a lost run ties this one to the job, which is then promised and scored once."""
        state, submitted = job.state, submitted_at(given, self._at)
        if job.spec.submitted <= submitted <= job.last_submitted:
            return state.resubmitted is not None
        if given.user != job.spec.user or earlier_run_key(key, submitted) in self.known:
            return False
        if submitted < job.spec.submitted:
            return given.preempted and job.spec.submitted - (given.ended or 0) < _LONGEST_CLEAN_UP
        if state.ended is not None and submitted - state.ended > _LONGEST_CLEAN_UP:
            return False
        # With no word of how its run ended, it was requeued.
        return state.preempted or job.unfinished or state.presumed

    def _join(self, job: Job, key: str, given: QueuedJob) -> Job | None:
        """The record to follow the run in, unless it is one that the job has lost."""
        cluster, state, submitted = self._cluster, job.state, submitted_at(given, self._at)
        if submitted > job.last_submitted:
            end = min(submitted, self._at) if state.ended is None else state.ended
            if (start := job.last_start) is not None:
                self._note_lost_run(job, start, min(end, submitted))
            cluster.reopen(job, max(end, state.since))
            state.done = state.debt = 0.0
            state.resubmitted, state.progress = submitted, None
            self._ended.pop(job.id, None)
            cluster.update(job)
        if submitted == job.last_submitted:
            return job
        begun = given.started is not None and given.started >= job.last_submitted
        if submitted >= job.spec.submitted and (begun or not given.has_ended):
            # The present run, shown with the submission of its array or of an earlier run.
            return job
        if given.has_ended and not given.preempted:
            self._begin_after(job, given.ended or submitted)
            return self._supersede(self._add(key, given))
        state.resubmitted = job.last_submitted
        if submitted < job.spec.submitted:
            cluster.revise(job, submitted=submitted)
        if given.started is not None and given.ended is not None:
            had = list(state.lost_runs)
            self._note_lost_run(job, given.started, given.ended)
            if state.lost_runs != had:
                if job.id in cluster.ledger.jobs:
                    cluster.forget({job.id})
                cluster.update(job)
        return None

    def _begin_after(self, job: Job, end: float) -> None:
        """What was taken for a lost run came to an end by itself, and so is a job of its own."""
        state, start = job.state, job.last_start
        state.lost_runs = [run for run in state.lost_runs if run[0] >= end]
        state.started = state.lost_runs[0][0] if state.lost_runs else start
        state.attempts = len(state.lost_runs) + (start is not None)
        state.preemptions = min(state.preemptions, len(state.lost_runs))
        state.promise = state.promised = state.start_pair = None
        submitted = min(end, job.last_submitted) if state.lost_runs else job.last_submitted
        if not state.lost_runs:
            state.resubmitted = None
        if job.id in self._cluster.ledger.jobs:
            self._cluster.forget({job.id})
        self._cluster.revise(job, submitted=submitted)

    def _add(self, key: str, given: QueuedJob) -> Job:
        cluster = self._cluster
        fields = _spec_fields(key, given)
        fields.update(id=cluster.last_job + 1, key=key, submitted=submitted_at(given, self._at))
        job = cluster.estimated(JobSpec.model_validate(fields))
        cluster.last_job += 1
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
            if not state.superseded:
                self.listed.pop(key, None)
            if job.unfinished or state.presumed:
                self._end(job, given)
            return
        if not job.unfinished:
            assert state.ended is not None
            if given.started is not None and given.started <= state.ended and not state.presumed:
                return
            state.done *= state.presumed
            cluster.reopen(job, min(state.ended, self._at))
        self.listed[key] = job, given
        if (
            _asked(vars(given)) != _asked(vars(job.spec))
            or given.after
            or given.array
            or given.tasks
        ):
            fields = _spec_fields(key, given, job.spec)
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
                self._note_lost_run(job, before, started)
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

    def presume_ended(self, job: Job, phase: Phase, reason: str, time: float) -> None:
        self._cluster.close(job, phase, reason, max(time, job.state.since))
        job.state.presumed = True
        self._ended[job.id] = job

    def _note_lost_run(self, job: Job, start: float, end: float) -> None:
        """Later word of the same run's end replaces the guess."""
        state = job.state
        state.lost_runs = sorted((dict(state.lost_runs) | {start: max(end, start)}).items())
        state.started = state.lost_runs[0][0]
        if self._cluster.spec.preemption_of(job.spec):
            state.preemptions = max(state.preemptions, len(state.lost_runs))
        state.attempts = max(state.attempts, len(state.lost_runs) + (job.last_start is not None))


def _spec_fields(key: str, given: QueuedJob, known: JobSpec | None = None) -> dict[str, Any]:
    fields = dict(zip(_COPIED, _copied(vars(given)), strict=True))
    fields["duration"] = given.duration and max(given.duration, MIN_RUN_SECONDS)
    if given.tasks:
        fields |= {"array": given.id, "array_throttle": task_ranges(given.tasks)[1]}
        fields["after"] = awaited_by(key, given)
    if known:
        # A scheduler stops listing a dependency once it is met, and may list a task alone.
        fields["after"] = tuple(dict.fromkeys(known.after + fields["after"]))[-MAX_DEPENDENCIES:]
        for name in ("array", "array_throttle"):
            fields[name] = fields.get(name) or getattr(known, name)
    return fields
