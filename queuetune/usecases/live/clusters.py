"""Set up live clusters, and submit and follow their jobs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.scheduler.answers import quotes, status
from queuetune.scheduler.answers.accuracy import accuracy
from queuetune.scheduler.answers.board import draw_up
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import (
    ENDED,
    UNFINISHED,
    Job,
    JobRequest,
    QuoteRequest,
    Report,
    SnapshotRequest,
)
from queuetune.scheduler.mirror.reports import take_report
from queuetune.scheduler.mirror.whole_queue import start_mirroring, stop_mirroring
from queuetune.scheduler.views import (
    Accuracy,
    Allocations,
    ClusterView,
    Eta,
    Freshness,
    JobView,
    Logs,
    Quote,
    SnapshotPredictions,
    unknown_model,
)
from queuetune.simulator.loading import load_scheduler
from queuetune.storage.database import Database
from queuetune.storage.live.jobs import Order, StoredJobs
from queuetune.storage.live.privacy import is_private
from queuetune.storage.paging import DEFAULT_PAGE, MAX_PAGE, Page
from queuetune.usecases.live.histories import Histories
from queuetune.usecases.live.lookups import Lookups
from queuetune.usecases.live.mirroring import Mirroring
from queuetune.usecases.live.service import ended_jobs_among
from queuetune.usecases.live.setup import ClusterRequest, find_tuning, settle

JobFilter = Literal[
    "unfinished", "ended", "blocked", "waiting", "running", "finished", "failed", "cancelled"
]
_PHASES: dict[Any, Any] = {None: UNFINISHED + ENDED, "unfinished": UNFINISHED, "ended": ENDED}


class Clusters(Mirroring, Lookups, Histories):
    """The live clusters of one database. Keep one for each process; threads may share it."""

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

    def is_private(self, name: str) -> bool:
        """Without loading it."""
        with self._store.glancing(name) as stored:
            return is_private(stored)

    def owned_by(self, name: str, user: str, ids: Iterable[int]) -> set[int]:
        with self._store.glancing(name) as stored:
            return {id_ for id_, job in stored.with_ids(ids).items() if job.spec.user == user}

    def keys(self, name: str, ids: Iterable[int]) -> dict[int, str | None]:
        """Of those that are stored, in order."""
        with self._store.glancing(name) as stored:
            return {id_: job.spec.key for id_, job in sorted(stored.with_ids(ids).items())}

    def has_job(self, name: str, job: str, user: str | None) -> bool:
        """By the id that a reason would name it by."""
        with self._store.glancing(name) as stored:
            return bool(stored.find(job, user, numbers=self._pulses.read(stored) is None))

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
            quote = quotes.quote(
                cluster, request, ended_jobs_among(cluster, stored, request.dependencies)
            )
            freshness = self._freshness(stored, cluster.now)
            notices = (
                *quote.notices,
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
                ended = ended_jobs_among(cluster, stored, related)
                draft, read = cluster.draft(request, ended), (cluster, cluster.revision)
            # This is the slow part, so it is done before other writers are locked out.
            seen = cluster.foresee(draft) if draft.unfinished else None
            with self._changing(name) as (cluster, stored):
                if (cluster, cluster.revision) != read:
                    if earlier := _submitted_before(stored, request):
                        return self._view(cluster, stored, earlier), False
                    ended, seen = ended_jobs_among(cluster, stored, related), None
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
        user: str | None = None,
    ) -> Page[JobView]:
        with self._store.reading(name) as (cluster, stored):
            page = stored.page(_PHASES.get(state, (state,)), order, limit, offset, user)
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

    def _view(self, cluster: Cluster, stored: StoredJobs, job: Job) -> JobView:
        return status.view_jobs(cluster, [job], self._boards.read(stored))[0]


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


def _find(cluster: Cluster, stored: StoredJobs, job_id: int) -> Job:
    if job := cluster.jobs.get(job_id) or stored.with_ids([job_id]).get(job_id):
        return job
    raise NotFoundError(
        f"Cluster {cluster.name} has no job {job_id}. List its jobs with: "
        f"queuetune jobs {cluster.name}"
    )
