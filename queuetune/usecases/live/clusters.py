"""Set up live clusters, submit and follow their jobs, and search again on what they ran."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler import status
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import check_name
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
from queuetune.scheduler.mirror.reports import take_report
from queuetune.scheduler.predictions import quotes
from queuetune.scheduler.predictions.accuracy import accuracy
from queuetune.scheduler.views import (
    Accuracy,
    Allocations,
    ClusterView,
    JobView,
    Logs,
    Quote,
    SnapshotPredictions,
)
from queuetune.simulator.loading import ensure_compiled
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.live.jobs import StoredJobs
from queuetune.storage.live.store import ClusterStore, Opened
from queuetune.storage.paging import DEFAULT_PAGE, Page
from queuetune.usecases.live.setup import ClusterRequest, find_tuning, settle
from queuetune.usecases.searching.studies import Study, create_study
from queuetune.usecases.workloads import add_workload

MIN_JOBS_TO_RETUNE = 20
MAX_JOBS_TO_RETUNE = 100_000

JobFilter = Literal[
    "unfinished", "ended", "blocked", "waiting", "running", "finished", "failed", "cancelled"
]

_load_kernels = functools.cache(ensure_compiled)


class Clusters:
    """The live clusters of one database. Keep one for each process; threads may share it."""

    def __init__(self, db: Database, clock: Callable[[], float] = time.time) -> None:
        self._db = db
        self._store = ClusterStore(db, clock)

    def set_up(self, name: str, request: ClusterRequest) -> ClusterView:
        """Create the cluster, or change it while its jobs run."""
        tuning = find_tuning(self._db, request.config)
        try:
            self.get(name)
        except NotFoundError:
            if self._store.create(name, settle(request, tuning, None)):
                return self.get(name)
        with self._changing(name) as (cluster, _):
            cluster.reconfigure(settle(request, tuning, cluster.spec))
            return status.view_cluster(cluster)

    def get(self, name: str) -> ClusterView:
        with self._reading(name) as (cluster, _):
            return status.view_cluster(cluster)

    def list(self, limit: int = DEFAULT_PAGE, offset: int = 0) -> Page[ClusterView]:
        names, views = self._store.names(limit, offset), []
        for name in names.items:
            with suppress(NotFoundError):
                views.append(self.get(name))
        return Page(items=tuple(views), total=names.total, limit=limit, offset=offset)

    def delete(self, name: str) -> None:
        """With its ended jobs and their logs. Refused while a job is unfinished."""
        self._store.delete(check_name(name))

    def quote(self, name: str, request: QuoteRequest) -> Quote:
        with self._reading(name) as (cluster, stored):
            return quotes.quote(cluster, request, _ended(cluster, stored, request.dependencies))

    def predict_snapshot(self, name: str, request: SnapshotRequest) -> SnapshotPredictions:
        with self._reading(name) as (cluster, _):
            return quotes.predict_snapshot(cluster, request)

    def submit(
        self, name: str, request: JobRequest, *, may_execute: bool = False
    ) -> tuple[JobView, bool]:
        """The job, and whether it is new. Only a server that has seen a token `may_execute`."""
        with self._changing(name) as (cluster, stored):
            if cluster.spec.backend == "ray" and request.command and not may_execute:
                raise InputError(
                    "Commands are taken only by a server started with --ray-address, from a token "
                    "with the execute scope. Give --server URL and set QUEUETUNE_TOKEN."
                )
            if request.key and (earlier := stored.with_key(request.key)):
                if any(getattr(earlier.spec, field) != value for field, value in request):
                    raise ConflictError(
                        f"The key {request.key!r} belongs to job {earlier.id}, which asked for "
                        "something else. Use a new key for a new job."
                    )
                return _view(cluster, earlier), False
            named = (*request.dependencies, request.parent or 0)
            return _view(cluster, cluster.submit(request, _ended(cluster, stored, named))), True

    def jobs(
        self, name: str, state: JobFilter | None = None, limit: int = DEFAULT_PAGE, offset: int = 0
    ) -> Page[JobView]:
        """Newest first."""
        with self._reading(name) as (cluster, stored):
            page = stored.page(_phases(state), limit, offset)
            views = tuple(status.view_jobs(cluster, page.items))
        return Page(items=views, total=page.total, limit=limit, offset=offset)

    def job(self, name: str, job_id: int) -> JobView:
        with self._reading(name) as (cluster, stored):
            return _view(cluster, _find(cluster, stored, job_id))

    def cancel(self, name: str, job_id: int) -> JobView:
        """Its children are cancelled too, and the jobs that depend on any of them fail."""
        with self._changing(name) as (cluster, stored):
            job = _find(cluster, stored, job_id)
            cluster.cancel(job)
            return _view(cluster, job)

    def report(self, name: str, job_id: int, report: Report) -> JobView:
        with self._changing(name) as (cluster, stored):
            job = _find(cluster, stored, job_id)
            take_report(cluster, job, report)
            return _view(cluster, job)

    def allocations(self, name: str) -> Allocations:
        with self._reading(name) as (cluster, _):
            return status.view_allocations(cluster)

    def logs(self, name: str, job_id: int) -> Logs:
        with self._reading(name) as (cluster, stored):
            return stored.logs(_find(cluster, stored, job_id).id)

    def accuracy(self, name: str) -> Accuracy:
        with self._reading(name) as (cluster, _):
            return accuracy(cluster)

    def retune(self, name: str, options: SearchOptions | None = None) -> Study:
        """Store the finished jobs as a workload, and queue a study of it."""
        workload, settings, config = self.experience(name)
        workload_id = add_workload(self._db, workload, name, reuse=True).id
        return create_study(self._db, workload_id, settings, options, warm_start=[config])

    def experience(self, name: str) -> tuple[Workload, Settings, Config]:
        """The finished jobs, the settings to simulate them under, and the present configuration."""
        with self._reading(name) as (cluster, _):
            spec, startup = cluster.spec, cluster.ledger.startup
        jobs = self._store.finished_jobs(name, MAX_JOBS_TO_RETUNE)
        if len(jobs) < MIN_JOBS_TO_RETUNE:
            raise ConflictError(
                f"A search needs at least {MIN_JOBS_TO_RETUNE} finished jobs, and cluster {name} "
                f"has {len(jobs)}. Try again when more have finished."
            )
        workload, settings = as_workload(spec, sorted(jobs, key=lambda job: job.id), startup)
        return workload, settings, spec.config

    @contextmanager
    def _reading(self, name: str) -> Iterator[Opened]:
        with self._store.reading(check_name(name)) as opened:
            yield opened

    @contextmanager
    def _changing(self, name: str) -> Iterator[Opened]:
        # Compiling under the lock would hold up every other writer of a SQLite database.
        _load_kernels()
        with self._store.changing(check_name(name)) as opened:
            yield opened


def _phases(state: JobFilter | None) -> tuple[Phase, ...]:
    if state is None:
        return UNFINISHED + ENDED
    if state == "unfinished":
        return UNFINISHED
    return ENDED if state == "ended" else (state,)


def _ended(cluster: Cluster, stored: StoredJobs, ids: Iterable[int]) -> dict[int, Job]:
    return stored.with_ids(id_ for id_ in ids if id_ not in cluster.jobs)


def _find(cluster: Cluster, stored: StoredJobs, job_id: int) -> Job:
    if job := cluster.jobs.get(job_id) or stored.with_ids([job_id]).get(job_id):
        return job
    raise NotFoundError(
        f"Cluster {cluster.name} has no job {job_id}. List its jobs with: "
        f"queuetune jobs {cluster.name}"
    )


def _view(cluster: Cluster, job: Job) -> JobView:
    return status.view_jobs(cluster, [job])[0]
