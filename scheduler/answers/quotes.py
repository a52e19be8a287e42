"""Finish times for jobs that are not submitted: quotes, and another scheduler's snapshot."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain

import numpy as np

from queuetune.base.errors import ConflictError, InputError
from queuetune.base.words import counted
from queuetune.scheduler.answers.refusals import Refusals
from queuetune.scheduler.answers.waiting import why_it_waits
from queuetune.scheduler.backlog import Backlog
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Demand, Job, JobRequest, JobSpec, QuoteRequest, SnapshotRequest
from queuetune.scheduler.ledger import entry
from queuetune.scheduler.mirror.reasons import ON_NODES, cause_of
from queuetune.scheduler.obstacles import Obstacles
from queuetune.scheduler.predictions.present import Alternative, Present
from queuetune.scheduler.predictions.promises import Foresight
from queuetune.scheduler.views import (
    Quote,
    SnapshotPrediction,
    SnapshotPredictions,
    WaitingFor,
    WidthQuote,
    preemptible,
)
from queuetune.simulator.estimates.record import ENTRY
from queuetune.simulator.wording import format_duration

_WHERE = ("account", "qos", "partition", "gpu_type")


def quote(cluster: Cluster, request: QuoteRequest, ended: Mapping[int, Job]) -> Quote:
    """`ended` holds the request's dependencies that are no longer active."""
    drafts = _Drafts(cluster, request, ended)
    alternatives = list(drafts.alternatives())
    present = cluster.present().or_else(drafts.first, alternatives)
    for awaited in drafts.first.state.open_dependencies:
        if cluster.jobs[awaited].state.on_hold or awaited in present.rows["id"][present.hopeless]:
            raise ConflictError(
                f"This job depends on job {awaited}, which cannot start as things are, so it has "
                "no times. Leave out the dependency."
            )
    seen, obstacles = Foresight(present, cluster.learned), Obstacles(cluster)
    jobs = (drafts.first, *(each.job for each in alternatives))
    first, *others = (_quote(cluster, job, seen, obstacles) for job in jobs)
    return Quote(**dict(first), alternatives=tuple(others), notices=tuple(drafts.notices))


class _Drafts:
    """The job as it was asked for, and at the other widths and limits at which it could run."""

    def __init__(self, cluster: Cluster, request: QuoteRequest, ended: Mapping[int, Job]) -> None:
        self._cluster, self._request, self._ended = cluster, request, ended
        self._refusals = Refusals(cluster)
        self._asked = self._as_slurm_would_take(
            JobRequest(**request.model_dump(exclude={"widths", "time_limits"}))
        )
        if why := self._refusals.of(self._asked):
            raise InputError(f"This job could never run: {why}. Change the request.")
        self.first = self._draft(self._asked)
        if not self.first.unfinished:
            raise ConflictError(f"This job could never run. {self.first.state.reason}")
        self.notices = list(self._refusals.doubts(self._asked))
        if like := self._like(self.first):
            fate = (
                "may wait far longer than this says" if like.state.on_hold else "starts no sooner"
            )
            why = f"Your job {like.spec.key} is kept back ({like.state.pending})"
            self.notices.append(f"{why}, so a job like it {fate}.")

    def alternatives(self) -> Iterator[Alternative]:
        """One that could never run is left out, with a notice."""
        request = self._request
        wanted: list[tuple[str, Callable[[], Alternative]]] = [
            *((counted(x, "GPU"), partial(self._at_width, x)) for x in request.widths),
            *(
                (f"a limit of {format_duration(x)}", partial(self._under, x))
                for x in request.time_limits
            ),
        ]
        for number, (label, make) in enumerate(wanted, 1):
            try:
                found = make()
            except InputError as error:
                self.notices.append(f"No quote for {label}. {error}")
                continue
            found.job.spec = found.job.spec.model_copy(update={"id": self.first.id + number})
            yield found

    def _as_slurm_would_take(self, job: JobRequest) -> JobRequest:
        """With the defaults that the mirrored jobs have been given."""
        cluster = self._cluster
        if not (cluster.spec.watched and cluster.spec.rules.scheduler == "slurm"):
            return job
        if job.user and not job.account:
            known = chain(cluster.ledger.jobs.values(), cluster.engaged.values())
            specs = chain((each.spec for each in known), cluster.backlog.specs.values())
            if own := [spec for spec in specs if spec.user == job.user]:
                job = job.replace(account=max(own, key=lambda spec: spec.submitted).account)
        if not (job.time_limit or self._refusals.stated_run(job)):
            job = job.replace(time_limit=self._refusals.default_limit(job))
        return job

    def _under(self, limit: float) -> Alternative:
        return Alternative(self._draft(self._asked.replace(time_limit=limit)), None)

    def _at_width(self, gpus: float) -> Alternative:
        """The same work, with as many CPUs and as much memory for each GPU."""
        asked, speedup, refusals = self._asked, self._cluster.spec.speedup, self._refusals
        slower = speedup(asked.model, asked.gpus) / speedup(asked.model, gpus)
        limit, most = asked.time_limit and asked.time_limit * slower, refusals.longest_limit(asked)
        if limit and limit > most >= self._likely_run() * slower:
            limit = most
        scaled = asked.replace(
            gpus=gpus,
            cpus=asked.cpus and asked.cpus * gpus / asked.gpus,
            memory=asked.memory and asked.memory * gpus / asked.gpus,
            duration=asked.duration and asked.duration * slower,
            time_limit=limit,
        )
        if scaled.nodes and refusals.of(scaled):
            scaled = scaled.replace(nodes=None)
        job, first = self._draft(scaled), self.first.state
        # Whatever the run time was taken from, it is that of the same work.
        job.state.predicted = first.predicted / first.full_rate * slower * job.state.full_rate
        return Alternative(job, slower)

    def _likely_run(self) -> float:
        cluster, job = self._cluster, self.first
        if stated := self._refusals.stated_run(job.spec):
            return stated
        if cluster.learned and cluster.backlog.learns(job):
            entries = np.array([entry(job)], ENTRY)
            return float(
                np.median(cluster.learned.outcomes_of_last(entries, cluster.ledger.record))
            )
        return job.state.predicted / job.state.full_rate

    def _draft(self, request: JobRequest) -> Job:
        if why := self._refusals.of(request):
            raise InputError(f"The job could never run: {why}.")
        job = self._cluster.draft(request, self._ended)
        if like := self._like(job):
            job.state.not_before = like.state.not_before
        return job

    def _like(self, job: Job) -> Job | None:
        """Of the user's jobs that are kept back, and ask for no more than it, the last to start."""
        spec = job.spec
        found = (
            other
            for other in self._kept_back
            if other.spec.gpus <= spec.gpus
            and (other.spec.time_limit or math.inf) <= (spec.time_limit or math.inf)
            and all(getattr(spec, x) in ("", getattr(other.spec, x)) for x in _WHERE)
        )
        return max(found, key=lambda x: (x.state.on_hold, x.state.not_before or 0), default=None)

    @cached_property
    def _kept_back(self) -> list[Job]:
        """The user's jobs that wait for what no play knows of, such as a budget or a repair."""
        cluster, user = self._cluster, self._request.user
        return [
            job
            for job in (cluster.jobs.values() if cluster.spec.watched and user else ())
            if job.spec.user == user
            and job.spec.gpus
            and not job.spec.reservation
            and (job.state.on_hold or (job.state.not_before or 0) > cluster.now)
            and cause_of(job.state.pending).kind in ("outside", "cap", *ON_NODES)
        ]


def _quote(cluster: Cluster, job: Job, seen: Foresight, obstacles: Obstacles) -> WidthQuote:
    times, spec, waiting_for = seen.of(job.id), job.spec, None
    if seen.outlook.wait[seen.outlook.places[job.id]] > 0:
        reason, message, jobs = why_it_waits(cluster, job, seen.outlook, obstacles)
        waiting_for = WaitingFor(reason=reason, message=message, jobs=jobs)
    return WidthQuote(
        **times.counted_from(cluster.now),
        **{name: getattr(spec, name) for name in ("gpus", "time_limit", "cpus", "memory")},
        queue=job.state.queue_name,
        predicted_jct=times.remaining,
        p90_jct=times.p90_remaining,
        waiting_for=waiting_for,
        preemptible=preemptible(cluster.spec.preemption_of(spec)),
    )


def predict_snapshot(cluster: Cluster, request: SnapshotRequest) -> SnapshotPredictions:
    """As if these were the cluster's only jobs. Nothing is kept."""
    spec, now = cluster.spec, cluster.now
    backlog = Backlog(spec)
    for number, given in enumerate(request.jobs, 1):
        demand = {name: getattr(given, name) for name in Demand.model_fields}
        try:
            job = cluster.estimated(JobSpec(**demand, id=number, submitted=now))
        except InputError as error:
            raise InputError(f"Job {given.id}: {error}") from None
        if not (given.gpus or spec.terms.competes(job.spec)):
            continue
        job.state.phase = "running" if given.running else "waiting"
        job.state.done = given.elapsed * job.state.full_rate
        job.state.held = job.state.allocation = given.gpus if given.running else 0.0
        job.state.started = now - given.elapsed if given.running else None
        backlog.put(job)
    seen = Foresight(Present(spec, cluster.ledger, backlog, backlog.at(now), now), cluster.learned)
    predictions = []
    for number, given in enumerate(request.jobs, 1):
        if not given.gpus:
            continue
        times = seen.of(number).counted_from(now, waits=not given.running)
        times["preemptible"] = preemptible(spec.preemption_of(given))
        queue = spec.in_force.queues[seen.outlook.rows["queue"][seen.outlook.places[number]]]
        predictions.append(SnapshotPrediction(id=given.id, queue=queue.name, **times))
    return SnapshotPredictions(now=now, jobs=tuple(predictions))
