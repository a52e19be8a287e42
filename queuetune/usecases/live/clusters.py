"""Set up live clusters, submit and follow their jobs, and search again on what they ran."""

import heapq
import io
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, Literal

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.base.words import counted
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.answers import quotes, status
from queuetune.scheduler.answers.accuracy import accuracy
from queuetune.scheduler.answers.board import Board, draw_up
from queuetune.scheduler.cluster import MAX_UNFINISHED_JOBS, Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.experience import as_workload
from queuetune.scheduler.job import (
    ENDED,
    UNFINISHED,
    Job,
    JobRequest,
    Phase,
    QuoteRequest,
    Report,
    SnapshotRequest,
)
from queuetune.scheduler.mirror.promising import keep_promises
from queuetune.scheduler.mirror.pulse import Pulse
from queuetune.scheduler.mirror.reports import take_report
from queuetune.scheduler.mirror.whole_queue import (
    NotWatchedError,
    start_mirroring,
    stop_mirroring,
    take_batch,
)
from queuetune.scheduler.views import (
    Accuracy,
    Allocations,
    ClusterView,
    Eta,
    Freshness,
    JobView,
    Logs,
    Quote,
    Receipt,
    SnapshotPredictions,
    unknown_model,
)
from queuetune.simulator.loading import load_scheduler
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import format_duration
from queuetune.storage.database import Database
from queuetune.storage.live.documents import ClusterDocuments
from queuetune.storage.live.jobs import Order, StoredJobs
from queuetune.storage.live.store import ClusterStore, Opened
from queuetune.storage.paging import DEFAULT_PAGE, MAX_PAGE, Page
from queuetune.storage.workloads import add_workload
from queuetune.traces import write_trace
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueState
from queuetune.usecases.live.refitting import Refitter, refit
from queuetune.usecases.live.setup import ClusterRequest, find_tuning, settle
from queuetune.usecases.searching.studies import Study, create_study

MIN_JOBS_TO_RETUNE = 20
MAX_JOBS_TO_RETUNE = 100_000

JobFilter = Literal[
    "unfinished", "ended", "blocked", "waiting", "running", "finished", "failed", "cancelled"
]
_PHASES: dict[Any, Any] = {None: UNFINISHED + ENDED, "unfinished": UNFINISHED, "ended": ENDED}


class Clusters:
    """The live clusters of one database. Keep one for each process; threads may share it."""

    def __init__(self, db: Database, clock: Callable[[], float] = time.time) -> None:
        self._db = db
        self._store = ClusterStore(db, clock)
        self._refitter = Refitter(db, self._store)
        self._clock = clock
        self._pulses = ClusterDocuments("pulse", Pulse.model_validate_json)
        self._boards = ClusterDocuments("board", Board.decode)

    def set_up(self, name: str, request: ClusterRequest, *, only_new: bool = False) -> ClusterView:
        """Create the cluster, or change it while its jobs run."""
        tuning = find_tuning(self._db, request)
        try:
            self._spec(name)
        except NotFoundError:
            if self._store.create(name, settle(request, tuning, None)):
                return self.get(name)
        if only_new:
            raise ConflictError(f"There is a cluster named {name} already. Choose another name.")
        load_scheduler(settle(request, tuning, self._spec(name)).settings)
        with self._changing(name) as (cluster, stored):
            spec = settle(request, tuning, cluster.spec)
            if spec.watched:
                start_mirroring(cluster, spec.watched)
            elif cluster.spec.watched:
                stop_mirroring(cluster)
                self._pulses.remove(stored)
                self._boards.remove(stored)
            cluster.reconfigure(spec)
        return self.get(name)

    def get(self, name: str) -> ClusterView:
        with self._store.reading(name) as (cluster, stored):
            return status.view_cluster(cluster, self._freshness(stored, cluster.now))

    def freshness(self) -> dict[str, Freshness]:
        """Of each watched cluster, without loading it."""
        found = {}
        for name in self._store.names(MAX_PAGE, 0).items:
            with suppress(NotFoundError), self._store.glancing(name) as stored:
                found[name] = self._freshness(stored, self._clock())
        return {name: freshness for name, freshness in found.items() if freshness}

    def list(self, limit: int = DEFAULT_PAGE, offset: int = 0) -> Page[ClusterView]:
        names, views = self._store.names(limit, offset), []
        for name in names.items:
            with suppress(NotFoundError):
                views.append(self.get(name))
        return Page(items=tuple(views), total=names.total, limit=limit, offset=offset)

    def delete(self, name: str) -> None:
        """With its ended jobs and their logs. Refused while a job is unfinished."""
        self._store.delete(name)

    def quote(self, name: str, request: QuoteRequest) -> Quote:
        with self._store.reading(name) as (cluster, stored):
            quote = quotes.quote(cluster, request, _ended(cluster, stored, request.dependencies))
            freshness = self._freshness(stored, cluster.now)
            notices = (
                unknown_model(request.model, cluster.spec.speedups),
                freshness and freshness.notice,
            )
        return quote.model_copy(update={"notices": tuple(filter(None, notices))})

    def predict_snapshot(self, name: str, request: SnapshotRequest) -> SnapshotPredictions:
        with self._store.reading(name) as (cluster, _):
            return quotes.predict_snapshot(cluster, request)

    def submit(
        self, name: str, request: JobRequest, *, may_execute: bool = False
    ) -> tuple[JobView, bool]:
        """The job, and whether it is new. Only a server that has seen a token `may_execute`."""
        related = (*request.dependencies, request.parent or 0)
        with self._attending(name):
            with self._store.reading(name) as (cluster, stored):
                if cluster.spec.backend == "ray" and request.command and not may_execute:
                    raise InputError(
                        "Commands are taken only by a server started with --ray-address, from a "
                        "token with the execute scope. Give --server URL and set QUEUETUNE_TOKEN."
                    )
                cluster.refuse_if_watched("Submit the job there.")
                if earlier := _submitted_before(stored, request):
                    return self._view(cluster, stored, earlier), False
                ended = _ended(cluster, stored, related)
                draft, read = cluster.draft(request, ended), (cluster, cluster.revision)
            # This is the slow part, so it is done before other writers are locked out.
            seen = cluster.foresee(draft) if draft.unfinished else None
            with self._changing(name) as (cluster, stored):
                if (cluster, cluster.revision) != read:
                    if earlier := _submitted_before(stored, request):
                        return self._view(cluster, stored, earlier), False
                    ended, seen = _ended(cluster, stored, related), None
                job = cluster.submit(request, ended, seen)
            board = draw_up(cluster, [job], seen) if seen else None
            return status.view_jobs(cluster, [job], board)[0], True

    def jobs(
        self,
        name: str,
        state: JobFilter | None = None,
        limit: int = DEFAULT_PAGE,
        offset: int = 0,
        order: Order = "newest",
    ) -> Page[JobView]:
        with self._store.reading(name) as (cluster, stored):
            page = stored.page(_PHASES.get(state, (state,)), order, limit, offset)
            views = status.view_jobs(cluster, page.items, self._boards.read(stored))
        return Page(items=tuple(views), total=page.total, limit=limit, offset=offset)

    def job(self, name: str, job_id: int) -> JobView:
        with self._store.reading(name) as (cluster, stored):
            return self._view(cluster, stored, _find(cluster, stored, job_id))

    def dependants(self, name: str) -> Mapping[int, int]:
        """How many unfinished jobs wait directly for each job, or are its children."""
        with self._store.reading(name) as (cluster, _):
            unfinished = [job for job in cluster.jobs.values() if job.unfinished]
            ties = ({*job.state.open_dependencies, job.spec.parent or 0} for job in unfinished)
            return Counter(chain.from_iterable(ties))

    def cancel(self, name: str, job_id: int) -> JobView:
        """Its children are cancelled too, and the jobs that depend on any of them fail."""
        with self._changing(name) as (cluster, stored):
            job = _find(cluster, stored, job_id)
            cluster.cancel(job)
            return self._view(cluster, stored, job)

    def report(self, name: str, job_id: int, report: Report) -> JobView:
        with self._attending(name):
            with self._changing(name) as (cluster, stored):
                job = _find(cluster, stored, job_id)
                take_report(cluster, job, report)
            return status.view_jobs(cluster, [job])[0]

    def take_queue(self, name: str, queue: QueueState, *, may_set_up: bool = True) -> Receipt:
        """Mirror another scheduler's whole queue, and predict all of it.

        A first queue makes the cluster a watched one, and ends the jobs that it does not list.
        Only a caller who `may_set_up` clusters may send that.
        """
        with self._attending(name):
            with self._changing(name) as (cluster, stored):
                if not (cluster.spec.watched or may_set_up):
                    raise NotWatchedError(
                        f"Cluster {name} mirrors no queue, and only a token with the admin scope "
                        "may change that. Send the first queue with one, or have an admin run: "
                        f"queuetune cluster {name} --watched {queue.scheduler}"
                    )
                last = self._pulses.read(stored)
                at = cluster.now if queue.at is None else min(queue.at, cluster.now)
                if last and at < last.seen:
                    return Receipt(unfinished=len(cluster.jobs), outdated=True)
                start_mirroring(cluster, queue.scheduler)
                receipt = take_batch(cluster, queue, stored.with_keys, at, queue.complete)
                pulse = Pulse(
                    scheduler=queue.scheduler,
                    seen=at,
                    complete=at if queue.complete else last and last.complete,
                    interval=queue.interval,
                    problem=queue.problem,
                    skipped={one.id: one.reason for one in receipt.skipped},
                )
                self._pulses.write(stored, pulse.model_dump_json().encode(), pulse)
            read, seen = (cluster, cluster.revision), cluster.foresee()
            board = draw_up(cluster, cluster.jobs.values(), seen)
            body = board.encode()
            with self._changing(name) as (cluster, stored):
                # Otherwise a newer queue has come through another server, which predicts it.
                if (cluster, cluster.revision) == read:
                    keep_promises(cluster, seen, last.seen if last else None)
                    self._boards.write(stored, body, board)
        return receipt

    def note_problem(self, name: str, problem: QueueProblem) -> None:
        """Say why a watched cluster's queue cannot be read, until the next one comes."""
        with self._changing(name) as (_, stored):
            if last := self._pulses.read(stored):
                pulse = last.replace(problem=problem.problem)
                self._pulses.write(stored, pulse.model_dump_json().encode(), pulse)

    def add_history(self, name: str, batch: JobBatch) -> Receipt:
        """Store ended jobs, for predictions to learn from. They are promised nothing."""
        if unended := next((job for job in batch.jobs if not job.has_ended), None):
            raise InputError(f"Job {unended.id} has not ended. A history holds only ended jobs.")
        with self._changing(name) as (cluster, stored):
            return take_batch(cluster, batch, stored.with_keys, cluster.now, whole=False)

    def learn(self, name: str) -> None:
        """Fit the models now if they are due, for a program that will not stay for a later fit."""
        self._refitter.stop()
        refit(self._store, name)

    def eta(
        self, name: str, job: str | None = None, user: str | None = None, limit: int = DEFAULT_PAGE
    ) -> Eta:
        """For a job or an array, by its scheduler's own id; or for a user's unfinished jobs."""
        now, found, freshness = self.search(name, job, user, limit)
        if job is not None and not found.total:
            raise NotFoundError(self._explain_absence(name, job, user))
        jobs = tuple(map(status.view_eta, found.items))
        return Eta(now=now, freshness=freshness, total=found.total, jobs=jobs)

    def search(
        self, name: str, job: str | None, user: str | None, limit: int
    ) -> tuple[float, Page[JobView], Freshness | None]:
        """Running jobs come first, then those that start soonest.

        A watched cluster answers from what its last poll stored, and waits for nothing.
        """
        if not 1 <= limit <= MAX_UNFINISHED_JOBS:
            raise InputError(f"Give a limit from 1 to {MAX_UNFINISHED_JOBS:,}.")
        with self._store.glancing(name) as stored:
            now = self._clock()
            freshness, board = self._freshness(stored, now), self._boards.read(stored)
            entries = board.entries if board else {}

            def turn(found: tuple[int, Phase]) -> tuple[int, float, int]:
                id_, phase = found
                entry = entries.get(id_)
                wait = entry.wait if entry and entry.basis else math.inf
                return (phase != "running") + (phase in ENDED), wait, id_

            found = stored.find(job, user, numbers=freshness is None)
            ids = [id_ for id_, _ in heapq.nsmallest(limit, found, key=turn)]
            by_id = stored.with_ids(ids)
        jobs = [by_id[id_] for id_ in ids]
        if board and board.covers(jobs):
            views = [status.view_job(one, now, board) for one in jobs]
        else:
            with self._store.reading(name) as (cluster, stored):
                by_id |= _ended(cluster, stored, ids) | cluster.jobs
                now, views = cluster.now, status.view_jobs(cluster, [by_id[id_] for id_ in ids])
        return now, Page(items=tuple(views), total=len(found), limit=limit, offset=0), freshness

    def allocations(self, name: str) -> Allocations:
        with self._store.reading(name) as (cluster, _):
            if not cluster.decision_is_due():
                return status.view_allocations(cluster)
        with self._changing(name) as (cluster, _):
            cluster.decide()
            return status.view_allocations(cluster)

    def logs(self, name: str, job_id: int) -> Logs:
        with self._store.reading(name) as (cluster, stored):
            return stored.logs(_find(cluster, stored, job_id).id)

    def accuracy(self, name: str) -> Accuracy:
        with self._store.reading(name) as (cluster, _):
            return accuracy(cluster)

    def retune(self, name: str, options: SearchOptions | None = None) -> Study:
        """Store the finished jobs as a workload, and queue a study of it."""
        workload, settings, config = self.experience(name)
        workload_id = add_workload(self._db, workload, name, reuse=True).id
        return create_study(self._db, workload_id, settings, options, warm_start=[config])

    def history(self, name: str) -> str:
        """The jobs that have run, as the text of a trace."""
        text = io.StringIO()
        write_trace(self.experience(name, least=1)[0], text)
        return text.getvalue()

    def experience(
        self, name: str, least: int = MIN_JOBS_TO_RETUNE
    ) -> tuple[Workload, Settings, Config]:
        """The finished jobs, the settings to simulate them under, and the present configuration."""
        with self._store.reading(name) as (cluster, _):
            spec, startup = cluster.spec, cluster.ledger.startup
        # Reading many takes a while, and this way holds up nobody.
        with self._store.glancing(name) as stored:
            jobs = stored.finished(MAX_JOBS_TO_RETUNE)
            others = stored.finished(MAX_JOBS_TO_RETUNE, has_gpus=False)
        if len(jobs) < least:
            raise ConflictError(
                f"This needs at least {counted(least, 'finished job')}, and cluster {name} "
                f"has {len(jobs)}. Try again when more have finished."
            )
        since = min(job.spec.submitted for job in jobs)
        jobs += [job for job in others if (job.state.ended or 0) > since]
        workload, settings = as_workload(spec, sorted(jobs, key=lambda job: job.id), startup)
        return workload, settings, spec.config.replace(site=None)

    def _view(self, cluster: Cluster, stored: StoredJobs, job: Job) -> JobView:
        return status.view_jobs(cluster, [job], self._boards.read(stored))[0]

    def _freshness(self, stored: StoredJobs, now: float) -> Freshness | None:
        pulse = self._pulses.read(stored)
        return pulse.freshness(now) if pulse else None

    def _explain_absence(self, name: str, job: str, user: str | None) -> str:
        with self._store.glancing(name) as stored:
            pulse = self._pulses.read(stored)
        absent = f"Cluster {name} has no job {job}{f' of user {user}' if user else ''}."
        if pulse is None:
            return f"{absent} List its jobs with: queuetune jobs {name}"
        if reason := pulse.skipped.get(job):
            return f"Job {job} is not followed. {reason}"
        lag = f"Only jobs with GPUs are predicted, within {format_duration(pulse.interval)}."
        return f"{absent} {pulse.freshness(self._clock()).notice or lag}"

    @contextmanager
    def _attending(self, name: str) -> Iterator[None]:
        load_scheduler(self._spec(name).settings)
        with self._store.attending(name):
            yield

    @contextmanager
    def _changing(self, name: str) -> Iterator[Opened]:
        # Compiling under the lock would hold up every other writer of a SQLite database.
        load_scheduler(self._spec(name).settings)
        with self._store.changing(name) as (cluster, stored):
            yield cluster, stored
            ended = any(job.measured for job in cluster.changed.values())
        if ended:
            self._refitter.consider(name, cluster.now)

    def _spec(self, name: str) -> ClusterSpec:
        with self._store.reading(name) as (cluster, _):
            return cluster.spec


def eta(
    db: Database,
    cluster: str,
    job: str | int | None = None,
    *,
    user: str | None = None,
    limit: int = DEFAULT_PAGE,
) -> Eta:
    """When a job, an array or a user's jobs will start and finish, and why they wait."""
    return Clusters(db).eta(cluster, None if job is None else str(job), user, limit)


def _submitted_before(stored: StoredJobs, request: JobRequest) -> Job | None:
    earlier = stored.with_keys([request.key]).get(request.key) if request.key else None
    if earlier:
        differing = {name for name, value in request if getattr(earlier.spec, name) != value}
        if differing - ({"time_limit"} if earlier.state.limit_changed is not None else set()):
            raise ConflictError(
                f"The key {request.key!r} belongs to job {earlier.id}, which asked for something "
                "else. Use a new key for a new job, or report a new time limit as `changed`."
            )
    return earlier


def _ended(cluster: Cluster, stored: StoredJobs, ids: Iterable[int]) -> dict[int, Job]:
    return stored.with_ids(id_ for id_ in ids if id_ not in cluster.jobs)


def _find(cluster: Cluster, stored: StoredJobs, job_id: int) -> Job:
    if job := cluster.jobs.get(job_id) or stored.with_ids([job_id]).get(job_id):
        return job
    raise NotFoundError(
        f"Cluster {cluster.name} has no job {job_id}. List its jobs with: "
        f"queuetune jobs {cluster.name}"
    )
