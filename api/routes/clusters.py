"""Live clusters: settings, quotes, jobs, reports and accuracy."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Request, Response

from queuetune.api.dependencies import ADMIN, EXECUTE, READ, SUBMIT, Caller, Id, Paging, Server
from queuetune.api.limits import HEAVY, QUEUES_A_STUDY, check_budget
from queuetune.api.schemas import Page
from queuetune.api.server.children import dispatcher_process
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.cluster_spec import NAME_PATTERN
from queuetune.scheduler.job import JobRequest, QuoteRequest, Report, SnapshotRequest
from queuetune.scheduler.views import (
    Accuracy,
    Allocations,
    ClusterView,
    JobView,
    Logs,
    Quote,
    SnapshotPredictions,
)
from queuetune.usecases.live.clusters import Clusters, JobFilter
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.searching.studies import Study


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    database, address = app.state.database, app.state.settings.ray_address
    app.state.clusters = Clusters(database)
    with ExitStack() as stack:
        if address:
            stack.enter_context(dispatcher_process(database, address))
        yield


async def _clusters(request: Request) -> Clusters:
    clusters: Clusters = request.app.state.clusters
    return clusters


ClustersDependency = Annotated[Clusters, Depends(_clusters)]
ClusterName = Annotated[str, Path(pattern=NAME_PATTERN, examples=["main"])]

router = APIRouter(prefix="/v1/clusters", tags=["clusters"], lifespan=_lifespan)


@router.get("", dependencies=[READ])
def list_clusters(clusters: ClustersDependency, page: Paging) -> Page[ClusterView]:
    """By name."""
    return clusters.list(page.limit, page.offset)


@router.put("/{name}", dependencies=[ADMIN, HEAVY])
def set_up_cluster(
    clusters: ClustersDependency, name: ClusterName, request: ClusterRequest
) -> ClusterView:
    """Create a cluster, or change it while its jobs run. It starts as FIFO."""
    return clusters.set_up(name, request)


@router.get("/{name}", dependencies=[READ])
def get_cluster(clusters: ClustersDependency, name: ClusterName) -> ClusterView:
    """Its settings, and what is in each queue."""
    return clusters.get(name)


@router.delete("/{name}", status_code=204, dependencies=[ADMIN])
def delete_cluster(clusters: ClustersDependency, name: ClusterName) -> None:
    """With its ended jobs and their logs. Refused while a job is unfinished."""
    clusters.delete(name)


@router.post("/{name}/quotes", dependencies=[READ])
def quote_job(clusters: ClustersDependency, name: ClusterName, request: QuoteRequest) -> Quote:
    """When a job would start and finish. Nothing is submitted."""
    return clusters.quote(name, request)


@router.post(
    "/{name}/jobs",
    status_code=201,
    dependencies=[SUBMIT],
    responses={200: {"model": JobView, "description": "The job that already has this key."}},
)
def submit_job(
    clusters: ClustersDependency,
    server: Server,
    caller: Caller,
    name: ClusterName,
    request: JobRequest,
    response: Response,
) -> JobView:
    """Submit a job, and learn when it will finish. A `command` needs the execute scope."""
    if request.command:
        if not server.ray_address:
            raise HTTPException(
                403, "This server runs no commands. Its operator allows them with --ray-address."
            )
        caller.require_token()
        caller.require("execute")
    job, new = clusters.submit(name, request, may_execute=bool(request.command))
    response.status_code = 201 if new else 200
    response.headers["Location"] = f"{router.prefix}/{name}/jobs/{job.id}"
    return job


@router.get("/{name}/jobs", dependencies=[READ])
def list_jobs(
    clusters: ClustersDependency, name: ClusterName, page: Paging, state: JobFilter | None = None
) -> Page[JobView]:
    """Newest first, with predictions made now."""
    return clusters.jobs(name, state, page.limit, page.offset)


@router.get("/{name}/jobs/{job}", dependencies=[READ])
def get_job(clusters: ClustersDependency, name: ClusterName, job: Id) -> JobView:
    """Its state, what it waits for, its first prediction and its present one."""
    return clusters.job(name, job)


@router.post("/{name}/jobs/{job}/cancel", dependencies=[SUBMIT])
def cancel_job(clusters: ClustersDependency, caller: Caller, name: ClusterName, job: Id) -> JobView:
    """Also cancels its children and fails its dependants. On Ray it needs the execute scope."""
    if clusters.get(name).backend == "ray":
        caller.require_token()
        caller.require("execute")
    return clusters.cancel(name, job)


@router.post("/{name}/jobs/{job}/reports", dependencies=[SUBMIT])
def report_on_job(
    clusters: ClustersDependency, name: ClusterName, job: Id, report: Report
) -> JobView:
    """Say that a job started, stopped or ended, or how far it is. Safe to send twice."""
    return clusters.report(name, job, report)


@router.get("/{name}/jobs/{job}/logs", dependencies=[EXECUTE])
def get_job_logs(clusters: ClustersDependency, caller: Caller, name: ClusterName, job: Id) -> Logs:
    """The end of the output of each attempt on Ray."""
    if clusters.get(name).backend == "ray":
        caller.require_token()
    return clusters.logs(name, job)


@router.get("/{name}/allocations", dependencies=[READ])
def get_allocations(clusters: ClustersDependency, name: ClusterName) -> Allocations:
    """Which jobs should hold GPUs now, and which do."""
    return clusters.allocations(name)


@router.post("/{name}/snapshots", dependencies=[READ, HEAVY])
def predict_snapshot(
    clusters: ClustersDependency, name: ClusterName, request: SnapshotRequest
) -> SnapshotPredictions:
    """Finish times for another scheduler's jobs, under this cluster's settings. Nothing is kept."""
    return clusters.predict_snapshot(name, request)


@router.get("/{name}/accuracy", dependencies=[READ])
def get_accuracy(clusters: ClustersDependency, name: ClusterName) -> Accuracy:
    """Promised against actual finishes, and whether the error has drifted from the study's."""
    return clusters.accuracy(name)


@router.post("/{name}/studies", status_code=202, dependencies=[SUBMIT, QUEUES_A_STUDY])
def retune_cluster(
    clusters: ClustersDependency,
    server: Server,
    name: ClusterName,
    response: Response,
    options: SearchOptions = SearchOptions(),  # noqa: B008
) -> Study:
    """Search again on the cluster's finished jobs, starting from its present configuration."""
    check_budget(server, options)
    study = clusters.retune(name, options)
    response.headers["Location"] = f"/v1/studies/{study.id}"
    return study
