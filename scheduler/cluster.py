"""One live cluster, as a state machine. It reads no clock, and knows no database and no Ray."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler import admission
from queuetune.scheduler.backlog import Backlog
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import Job, JobRequest, JobSpec, Phase
from queuetune.scheduler.ledger import Ledger
from queuetune.scheduler.predictions.outlook import Outlook, decide, look_ahead
from queuetune.scheduler.predictions.promises import foresee

MAX_UNFINISHED_JOBS = 100_000
_MAX_REASON = 500
_EPOCH_SETTINGS = ("config", "gpus", "mode", "backend", "estimates", "predict_on", "target")
_NO_JOBS: Mapping[int, Job] = {}


class Cluster:
    """The same calls at the same times give the same state.

    A call that raises InputError has changed nothing. The caller sets the time with `advance`,
    and stores the jobs in `changed`.
    """

    def __init__(self, name: str, spec: ClusterSpec, jobs: Iterable[Job] = ()) -> None:
        self.name = name
        self.spec = spec
        self.now = 0.0
        self.last_job = 0
        self.jobs: dict[int, Job] = {}
        """The active jobs."""
        self.blocked: dict[int, Job] = {}
        self.engaged: dict[int, Job] = {}
        """The jobs that have GPUs, or should."""
        self.changed: dict[int, Job] = {}
        self.backlog = Backlog(spec)
        self.ledger = Ledger()
        self.learned: Any = None
        """The models fitted to its ended jobs, once there are any."""
        for job in jobs:
            self.remember(job)

    @property
    def gpus_in_use(self) -> float:
        return sum(job.occupied for job in self.engaged.values())

    def advance(self, time: float) -> None:
        """Time never goes back, whatever a server's clock does."""
        self.now = max(self.now, time)

    def remember(self, job: Job) -> None:
        """Take in a job as it was stored. Finished ones must come in the order they ended."""
        state = job.state
        for index, belongs in (
            (self.jobs, job.active),
            (self.blocked, state.phase == "blocked"),
            (self.engaged, state.allocation > 0 or job.occupied > 0),
        ):
            if belongs:
                index[job.id] = job
            else:
                index.pop(job.id, None)
        self.backlog.put(job)
        if job.measured:
            self.ledger.add(job)

    def update(self, job: Job) -> None:
        """To be called after any change to a job's state."""
        self.changed[job.id] = job
        self.remember(job)

    def outlook(self, newcomer: Job | None = None) -> Outlook:
        """When every unfinished job will start and finish, if nothing else arrives."""
        blocked = [*self.blocked.values(), *([newcomer] if newcomer else [])]
        dependencies = {job.id: ids for job in blocked if (ids := job.state.open_dependencies)}
        rows = self.backlog.at(self.now, newcomer)
        return look_ahead(
            self.spec, self.backlog, rows, self.now, self.ledger.startup, dependencies
        )

    def draft(self, request: JobRequest, ended: Mapping[int, Job] = _NO_JOBS) -> Job:
        """The job as it would be admitted. `ended` holds those it names that are not active."""
        spec = JobSpec.model_construct(**dict(request), id=self.last_job + 1, submitted=self.now)
        job = admission.draft_job(self.spec, self.ledger, spec, self.learned)
        named = {}
        for id_ in (*request.dependencies, *([request.parent] if request.parent else [])):
            if not (found := self.jobs.get(id_) or ended.get(id_)):
                raise InputError(f"Cluster {self.name} has no job {id_}. Submit that one first.")
            named[id_] = found
        dependencies = [named[id_] for id_ in sorted(set(request.dependencies))]
        state = job.state
        state.open_dependencies = [one.id for one in dependencies if one.state.phase != "finished"]
        if state.open_dependencies:
            state.phase, state.released = "blocked", None
        for dependency in dependencies:
            if dependency.state.phase in ("failed", "cancelled"):
                self._close(job, "failed", _blame(dependency, dependency.state.reason), self.now)
                break
        return job

    def submit(self, request: JobRequest, ended: Mapping[int, Job] = _NO_JOBS) -> Job:
        admission.check_command(self.spec, request)
        if len(self.jobs) >= MAX_UNFINISHED_JOBS:
            raise ConflictError(
                f"Cluster {self.name} has {MAX_UNFINISHED_JOBS:,} unfinished jobs, which is the "
                "limit. Submit again when some have ended."
            )
        job = self.draft(request, ended)
        if job.unfinished:
            job.state.promise = foresee(self, job).promise(job.id)
        self.last_job = job.id
        self.update(job)
        if job.state.phase == "waiting":
            self.decide()
        return job

    def cancel(self, job: Job) -> None:
        """Also cancels its unfinished descendants."""
        if job.state.phase == "cancelled":
            return
        if not job.unfinished:
            raise ConflictError(f"Job {job.id} has {job.state.phase}, so it cannot be cancelled.")
        family = {job.id: job}
        for _, other in sorted(self.jobs.items()):
            if other.spec.parent in family and other.unfinished:
                family[other.id] = other
        for member in family.values():
            reason = (
                None if member is job else f"Its parent, job {member.spec.parent}, was cancelled."
            )
            self._close(member, "cancelled", reason, self.now)
            self.update(member)
        self._pass_on(family.values())

    def end(self, job: Job, phase: Phase, reason: str | None, time: float) -> None:
        self._close(job, phase, reason, time)
        self.update(job)
        self._pass_on([job])

    def hold(self, job: Job, gpus: float, time: float) -> None:
        """The job runs on this many GPUs from `time`. Dropping to none costs it a restart."""
        state, spec = job.state, self.spec
        state.settle(time)
        if gpus > 0 and state.held == 0:
            state.resumed = time
            state.started = time if state.started is None else state.started
        elif gpus == 0 and state.held > 0 and state.resumed != time:
            if chunk := (spec.checkpoint_interval or 0) * state.full_rate:
                state.done = min(state.done, (state.done / chunk + 1e-9) // 1 * chunk)
            state.debt += spec.restart_cost * state.full_rate
            state.preemptions += state.allocation == 0
        state.held = gpus
        state.phase = "running" if gpus > 0 else "waiting"
        gang = spec.mode == "gang"
        state.rate = float(gpus > 0) if gang else spec.speedup(job.spec.model, gpus)
        self.update(job)

    def reconfigure(self, spec: ClusterSpec) -> None:
        """Route the unfinished jobs again, and decide under the new settings."""
        self._check_change(spec)
        if any(getattr(spec, name) != getattr(self.spec, name) for name in _EPOCH_SETTINGS):
            spec = spec.replace(epoch=self.spec.epoch + 1)
        self.spec, self.backlog = spec, Backlog(spec)
        for job in list(self.jobs.values()):
            admission.route(spec, job)
            self.update(job)
        self.decide()

    def decide(self) -> None:
        """Give each job the GPUs that the simulator would."""
        rows = self.backlog.at(self.now)
        wanted = decide(self.spec, self.backlog, rows, self.now, self.ledger.startup)
        for place in np.flatnonzero(np.abs(wanted - rows["allocation"]) > 1e-12):
            self.allocate(self.jobs[int(rows["id"][place])], float(wanted[place]))

    def allocate(self, job: Job, gpus: float) -> None:
        job.state.allocation, job.state.allocation_changed = gpus, self.now
        if gpus > 0:
            job.state.last_scheduled = self.now
        self.update(job)

    def _close(self, job: Job, phase: Phase, reason: str | None, time: float) -> None:
        state = job.state
        state.settle(time)
        state.phase, state.reason, state.ended = phase, reason and reason[:_MAX_REASON], time
        state.allocation = state.held = state.rate = 0.0

    def _pass_on(self, ended: Iterable[Job]) -> None:
        """Release or fail what depends on these jobs, and hand out their GPUs."""
        outcomes = {job.id: (job, job.state.reason) for job in ended}
        # Dependencies have lower ids, so one pass follows every chain.
        for _, job in sorted(self.blocked.items()):
            state = job.state
            settled = [outcomes[id_] for id_ in state.open_dependencies if id_ in outcomes]
            if not settled:
                continue
            dependency, cause = settled[0]
            if dependency.state.phase == "finished":
                state.open_dependencies.remove(dependency.id)
                if not state.open_dependencies:
                    state.phase, state.released = "waiting", self.now
            else:
                self._close(job, "failed", _blame(dependency, cause), self.now)
                outcomes[job.id] = (job, cause or state.reason)
            self.update(job)
        self.decide()

    def _check_change(self, spec: ClusterSpec) -> None:
        old = self.spec
        if self.jobs and (spec.mode, spec.backend) != (old.mode, old.backend):
            raise ConflictError(
                f"Cluster {self.name} has unfinished jobs, so its mode and backend cannot change. "
                "Wait for them, or cancel them."
            )
        for job in self.jobs.values():
            model = job.spec.model
            if spec.speedups.get(model) != old.speedups.get(model):
                raise ConflictError(
                    f"Job {job.id} uses the speed-up curve of {model!r}, so that cannot change. "
                    "Give the new curve another name."
                )
            if spec.mode == "gang" and job.spec.gpus > spec.gpus:
                raise ConflictError(
                    f"Job {job.id} needs {job.spec.gpus:g} GPUs, and could never run on "
                    f"{spec.gpus}. Wait for it, or cancel it."
                )


def _blame(dependency: Job, cause: str | None) -> str:
    fate = "was cancelled" if dependency.state.phase == "cancelled" else "failed"
    return f"It depends on job {dependency.id}, which {fate}." + (
        f" Cause: {cause}" if cause else ""
    )
