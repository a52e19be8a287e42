"""One live cluster, as a state machine. It reads no clock, and knows no database and no Ray."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler import admission
from queuetune.scheduler.backlog import Backlog
from queuetune.scheduler.cluster_spec import ClusterSpec, check_mirrors
from queuetune.scheduler.decisions import Decision, decision
from queuetune.scheduler.job import Job, JobRequest, JobSpec, Phase
from queuetune.scheduler.ledger import Ledger
from queuetune.scheduler.predictions.learning import Learned
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.promises import Foresight
from queuetune.simulator.model.progress import checkpointed

MAX_UNFINISHED_JOBS = 100_000
CLOCK_TOLERANCE = 60.0
"""Seconds by which servers' clocks may differ before one counts as wrong."""
_MAX_REASON = 500
_EPOCH_SETTINGS = ("config", "gpus", "mode", "backend", "estimates", "predict_on", "target")
_ESTIMATED = ("estimate", "predicted", "size", "full_speedup", "full_rate", "queue", "queue_name")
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
        self.revision = 0
        """Counts the changes that have been stored."""
        self.jobs: dict[int, Job] = {}
        """The active jobs."""
        self.blocked: dict[int, Job] = {}
        self.engaged: dict[int, Job] = {}
        """The jobs that run, have GPUs, or should."""
        self.changed: dict[int, Job] = {}
        self.revised: set[int] = set()
        """Those of them whose specification has changed too."""
        self.restated: set[int] = set()
        """Those of them that are still in the same phase, and so are quicker to store."""
        self.backlog = Backlog(spec)
        self.ledger = Ledger()
        self.learned: Learned | None = None
        """The models fitted to its ended jobs, once there are any."""
        for job in jobs:
            self.remember(job)

    @property
    def gpus_in_use(self) -> float:
        return sum(job.occupied for job in self.engaged.values())

    def advance(self, time: float) -> None:
        """Time never goes back, but for a mirror: its scheduler does not wait for a wrong clock."""
        was_ahead = self.spec.watched and self.now > time + CLOCK_TOLERANCE
        self.now = time if was_ahead else max(self.now, time)

    def remember(self, job: Job) -> None:
        """Take in a job as it was stored. Finished ones must come in the order they ended."""
        state, id_, active = job.state, job.spec.id, job.active
        for index, belongs in (
            (self.jobs, active),
            (self.blocked, state.phase == "blocked"),
            (self.engaged, state.phase == "running" or state.allocation > 0 or job.occupied > 0),
        ):
            if belongs:
                index[id_] = job
            elif id_ in index:
                del index[id_]
        self.backlog.put(job if job.spec.gpus <= self.spec.gpus else self._narrowed(job))
        known = self.ledger.jobs.get(id_)
        if known and not (self._teaches(job) and known.state.ended == state.ended):
            self.forget({id_})
        self.ledger.drop_other(id_)
        if not job.measured:
            return
        if self._teaches(job):
            self.ledger.add(job)
        else:
            self.ledger.add_other(job)

    def _narrowed(self, job: Job) -> Job:
        """In plays, a job that still runs on a mirror that has shrunk holds all that is left."""
        if not (self.spec.watched and job.running):
            return job
        state = replace(job.state, held=self.spec.gpus, allocation=self.spec.gpus)
        return Job(job.spec.model_copy(update={"gpus": self.spec.gpus}), state)

    def _teaches(self, job: Job) -> bool:
        """Whether it is learned from, and its promise scored."""
        if not (job.measured and job.spec.gpus):
            return False
        return not (job.cut_short or self.spec.terms.is_reserved(job.spec))

    def forget(self, ids: Container[int]) -> None:
        """Take ended jobs out of what has been learned."""
        old, self.ledger = self.ledger, Ledger()
        for kept, add in ((old.jobs, self.ledger.add), (old.others, self.ledger.add_other)):
            for job in kept.values():
                if job.id not in ids:
                    add(job)

    def update(self, job: Job) -> None:
        """To be called after any change to a job's state."""
        self.changed[job.spec.id] = job
        self.restated.discard(job.spec.id)
        self.remember(job)

    def restate(self, job: Job) -> None:
        """The same for a known job that waits as before, with another reason or promise, say."""
        self._note_restated(job)
        self.backlog.put(job)

    def rerank(self, job: Job, priority: float | None) -> None:
        """Slurm gives every waiting job a new priority every few minutes, so this is quick."""
        job.state.priority = priority
        self._note_restated(job)
        self.backlog.rerank(job)

    def _note_restated(self, job: Job) -> None:
        if (id_ := job.spec.id) not in self.changed:
            self.changed[id_] = job
            self.restated.add(id_)

    def present(self, newcomer: Job | None = None) -> Present:
        blocked = [*self.blocked.values(), *([newcomer] if newcomer else [])]
        dependencies = {
            job.id: job.state.open_dependencies
            for job in blocked
            if job.state.open_dependencies and not job.state.on_hold
        }
        rows = self.backlog.at(self.now, newcomer)
        spec = newcomer.spec if newcomer else None
        return Present(self.spec, self.ledger, self.backlog, rows, self.now, dependencies, spec)

    def foresee(self, newcomer: Job | None = None) -> Foresight:
        return Foresight(self.present(newcomer), self.learned)

    def estimated(self, spec: JobSpec) -> Job:
        return admission.draft_job(self.spec, self.ledger, spec, self.learned)

    def draft(self, request: JobRequest, ended: Mapping[int, Job] = _NO_JOBS) -> Job:
        """The job as it would be admitted. `ended` holds those it names that are not active."""
        spec = JobSpec.model_construct(**dict(request), id=self.last_job + 1, submitted=self.now)
        job = self.estimated(spec)
        admission.check_amounts(self.spec, spec)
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
                self.close(job, "failed", _blame(dependency, dependency.state.reason), self.now)
                break
        return job

    def submit(
        self,
        request: JobRequest,
        ended: Mapping[int, Job] = _NO_JOBS,
        seen: Foresight | None = None,
    ) -> Job:
        """`seen` is the future with this job's draft in it, if that has been played already."""
        self.refuse_if_watched("Submit the job there.")
        admission.check_command(self.spec, request)
        if len(self.jobs) >= MAX_UNFINISHED_JOBS:
            raise ConflictError(
                f"Cluster {self.name} has {MAX_UNFINISHED_JOBS:,} unfinished jobs, which is the "
                "limit. Submit again when some have ended."
            )
        job = self.draft(request, ended)
        if job.unfinished:
            job.state.promise = (seen or self.foresee(job)).promise(job.id)
        self.last_job = job.id
        self.update(job)
        if job.state.phase == "waiting":
            self.decide()
        return job

    def cancel(self, job: Job) -> None:
        """Also cancels its unfinished descendants."""
        self.refuse_if_watched("Cancel the job there.")
        if job.state.phase == "cancelled":
            return
        if not job.unfinished:
            raise ConflictError(f"Job {job.id} has {job.state.phase}, so it cannot be cancelled.")
        family = {job.id: job}
        for _, other in sorted(self.jobs.items()):
            if other.spec.parent in family and other.unfinished:
                family[other.id] = other
        for member in family.values():
            reason = f"Its parent, job {member.spec.parent}, was cancelled."
            self.close(member, "cancelled", None if member is job else reason, self.now)
            self.update(member)
        self._pass_on(family.values())

    def end(self, job: Job, phase: Phase, reason: str | None, time: float) -> None:
        self.close(job, phase, reason, time)
        self.update(job)
        self._pass_on([job])

    def reopen(self, job: Job, time: float) -> None:
        """Put a job back in its queue, even an ended one. The caller stores it."""
        state = job.state
        state.settle(time)
        state.phase, state.reason, state.ended, state.presumed = "waiting", None, None, False
        state.allocation = state.held = state.rate = 0.0
        state.released, state.open_dependencies, state.preempted = time, [], False

    def revise(self, job: Job, **changes: Any) -> None:
        """Change what a job asks for, and estimate its work afresh."""
        job.spec = job.spec.model_copy(update=changes)
        self._estimate(job)
        self.revised.add(job.id)
        self.update(job)

    def refuse_if_watched(self, remedy: str) -> None:
        if self.spec.watched:
            raise ConflictError(
                f"Cluster {self.name} only mirrors the queue of {self.spec.scheduler_name}. "
                + remedy
            )

    def hold(self, job: Job, gpus: float, time: float) -> None:
        """The job runs on this many GPUs from `time`. Dropping to none costs it a restart."""
        state, spec = job.state, self.spec
        state.settle(time)
        if gpus > 0 and state.held == 0:
            state.resumed = time
            state.started = time if state.started is None else state.started
        elif gpus == 0 and state.held > 0 and state.resumed != time:
            state.done = checkpointed(state.done, (spec.checkpoint_interval or 0) * state.full_rate)
            if state.resumed is not None and spec.preemption_of(job.spec):
                state.lost_runs.append((state.resumed, time))
                state.done *= bool(spec.checkpoint_interval)
            state.debt += spec.restart_cost * state.full_rate
            state.preemptions += state.allocation == 0
        state.held, state.chosen = gpus, state.chosen if gpus else None
        state.phase = "running" if gpus > 0 else "waiting"
        gang = spec.mode == "gang"
        state.rate = float(gpus > 0) if gang else spec.speedup(job.spec.model, gpus)
        self.update(job)

    def reconfigure(self, spec: ClusterSpec) -> None:
        """Estimate and route the unfinished jobs again, and decide under the new settings."""
        self._check_change(spec)
        if any(getattr(spec, name) != getattr(self.spec, name) for name in _EPOCH_SETTINGS):
            spec = spec.replace(epoch=self.spec.epoch + 1)
        old, self.spec, self.backlog = self.spec, spec, Backlog(spec)
        new_sources = (old.estimates, old.predict_on) != (spec.estimates, spec.predict_on)
        for job in list(self.jobs.values()):
            idle = not (job.spec.gpus or spec.terms.competes(job.spec))
            if spec.watched and (idle or (job.spec.gpus > spec.gpus and not job.running)):
                # The next queue will skip it.
                job.state.on_hold = True
            elif new_sources:
                self._estimate(job)
            admission.route(spec, job)
            self.update(job)
        self.decide()

    def decide(self) -> None:
        """Give each job the GPUs that the simulator would."""
        if self.spec.watched:
            return
        allocations, chosen, cancelled = self._decision()
        for id_, time in chosen.items():
            self.jobs[id_].state.chosen = time
            self.update(self.jobs[id_])
        if victims := [self.jobs[id_] for id_ in cancelled]:
            for job in victims:
                self.close(job, "failed", "It was preempted.", self.now)
                job.state.preempted = True
                self.update(job)
            self._pass_on(victims)
            return
        for id_, gpus in allocations.items():
            self.allocate(self.jobs[id_], gpus)

    def decision_is_due(self) -> bool:
        """Whether time alone has changed it, as when a reservation or a grace time has ended."""
        spec = self.spec
        timed = spec.rules.reservations or spec.rules.outages or spec.terms.preempts
        waiting = len(self.backlog) > len(self.engaged)
        return bool(timed and waiting and not spec.watched and any(self._decision()))

    def _decision(self) -> Decision:
        return decision(self.present(), self.engaged)

    def allocate(self, job: Job, gpus: float) -> None:
        job.state.allocation, job.state.allocation_changed = gpus, self.now
        if gpus > 0:
            job.state.last_scheduled = self.now
        self.update(job)

    def close(self, job: Job, phase: Phase, reason: str | None, time: float) -> None:
        """Only sets the job's own state. `end` also passes on its GPUs and outcome."""
        state = job.state
        state.settle(time)
        state.phase, state.reason, state.ended = phase, reason and reason[:_MAX_REASON], time
        state.allocation = state.held = state.rate = 0.0
        state.on_hold, state.pending, state.scheduler_start = False, "", None

    def _estimate(self, job: Job) -> None:
        wide = job.spec.gpus > self.spec.gpus
        fresh = self.estimated(self._narrowed(job).spec if wide else job.spec).state
        if job.state.progress:
            fresh.predicted = job.state.predicted
        for name in _ESTIMATED:
            setattr(job.state, name, getattr(fresh, name))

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
                self.close(job, "failed", _blame(dependency, cause), self.now)
                outcomes[job.id] = (job, cause or state.reason)
            self.update(job)
        self.decide()

    def _check_change(self, spec: ClusterSpec) -> None:
        old = self.spec
        check_mirrors(spec)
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
            if job.spec.gpus > (most := spec.most_gpus(job.spec, job.state.size)):
                raise ConflictError(
                    f"Job {job.id} needs {job.spec.gpus:g} GPUs, and could never run on "
                    f"{most:g}. Wait for it, or cancel it."
                )


def _blame(dependency: Job, cause: str | None) -> str:
    fate = "was cancelled" if dependency.state.phase == "cancelled" else "failed"
    blame = f"It depends on job {dependency.id}, which {fate}."
    return f"{blame} Cause: {cause}" if cause else blame
