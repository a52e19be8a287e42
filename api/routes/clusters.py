"""Live clusters: settings, quotes, jobs, reports and accuracy."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from queuetune.api.dependencies import (
    ADMIN,
    EXECUTE,
    READ,
    SUBMIT,
    Caller,
    Id,
    Limit,
    Live,
    Offset,
    Server,
)
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY, QUEUES_A_STUDY, check_budget, turns
from queuetune.api.middleware.cluster_metrics import ClusterFigures
from queuetune.api.privacy import ClusterName, Seen, list_as_seen
from queuetune.api.tokens import too_narrow
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.job import JobRequest, QuoteRequest, Report, SnapshotRequest
from queuetune.scheduler.mirror.whole_queue import NotWatchedError
from queuetune.scheduler.views import (
    Accuracy,
    Allocations,
    ClusterView,
    Eta,
    JobView,
    Logs,
    Quote,
    Receipt,
    SnapshotPredictions,
)
from queuetune.simulator.model.job_requests import Label
from queuetune.storage.live.jobs import Order
from queuetune.storage.paging import DEFAULT_PAGE, Page
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueState
from queuetune.usecases.live.clusters import JobFilter
from queuetune.usecases.live.own_jobs import OwnJobs
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.searching.studies import Study

# A cluster serves one request at a time, so the rest would only hold threads.
IN_TURN = turns("any", 2, by_cluster=True)
# Lanes of their own, so that a crowd of quotes or lookups delays no poll, nor each other.
_QUOTE_TURN = turns("quote", 1, by_cluster=True)
_LOOKUP_TURN = turns("lookup", 4, by_cluster=True)

router = APIRouter(prefix="/v1/clusters", tags=["clusters"], route_class=JsonRoute)


@router.get("", dependencies=[READ])
def list_clusters(
    clusters: Live, caller: Caller, limit: Limit = DEFAULT_PAGE, offset: Offset = 0
) -> Page[ClusterView]:
    """By name."""
    return list_as_seen(clusters, caller, limit, offset)


@router.put("/{name}", dependencies=[ADMIN, IN_TURN, HEAVY])
def set_up_cluster(
    clusters: Live,
    name: ClusterName,
    request: ClusterRequest,
    only_new: Annotated[bool, Query(description="Refuse to change one that exists.")] = False,
) -> ClusterView:
    """Create a cluster, or change it while its jobs run. It starts as FIFO."""
    return clusters.set_up(name, request, only_new=only_new)


@router.get("/{name}", dependencies=[READ, IN_TURN])
def get_cluster(clusters: Seen, name: ClusterName) -> ClusterView:
    """Its settings, and what is in each queue."""
    return clusters.get(name)


@router.delete("/{name}", status_code=204, dependencies=[ADMIN, IN_TURN])
def delete_cluster(clusters: Live, name: ClusterName) -> None:
    """With its ended jobs and their logs. Refused while a job is unfinished."""
    clusters.delete(name)


@router.post(
    "/{name}/quotes", summary="Predict without submitting", dependencies=[READ, _QUOTE_TURN]
)
def quote_job(clusters: Seen, name: ClusterName, request: QuoteRequest) -> Quote:
    """When a job would start and finish. Nothing is submitted."""
    return clusters.quote(name, request)


@router.post(
    "/{name}/jobs",
    status_code=201,
    dependencies=[SUBMIT, IN_TURN],
    responses={200: {"model": JobView, "description": "The job that already has this key."}},
)
def submit_job(
    clusters: Live,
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
        caller.require("execute")
    job, new = clusters.submit(name, request, may_execute=bool(request.command))
    response.status_code = 201 if new else 200
    response.headers["Location"] = f"{router.prefix}/{name}/jobs/{job.id}"
    return job


@router.get("/{name}/jobs", dependencies=[READ, IN_TURN])
def list_jobs(
    clusters: Seen,
    name: ClusterName,
    limit: Limit = DEFAULT_PAGE,
    offset: Offset = 0,
    state: JobFilter | None = None,
    order: Annotated[
        Order, Query(description="First the newest, the running ones, or the latest to end.")
    ] = "newest",
) -> Page[JobView]:
    """With predictions made now, or at a watched cluster's last poll."""
    return clusters.jobs(name, state, limit, offset, order)


@router.get("/{name}/eta", summary="Get finish times", dependencies=[READ, _LOOKUP_TURN])
def get_eta(
    clusters: Seen,
    name: ClusterName,
    job: Annotated[Label | None, Query(description="The scheduler's id of a job or array.")] = None,
    user: Annotated[Label | None, Query(description="Only this user's jobs.")] = None,
    limit: Limit = DEFAULT_PAGE,
) -> Eta:
    """When jobs will start and finish, and why they wait. With no job, the unfinished ones."""
    return clusters.eta(name, job, user, limit)


@router.get("/{name}/metrics", dependencies=[READ, IN_TURN], response_class=PlainTextResponse)
def get_cluster_metrics(
    clusters: Seen,
    name: ClusterName,
    jobs: Annotated[
        int, Query(ge=0, le=100_000, description="The most jobs to give the times of.")
    ] = 1000,
) -> PlainTextResponse:
    """The cluster's load and accuracy, and the times of its unfinished jobs, for Prometheus."""
    sees_none = isinstance(clusters, OwnJobs) and clusters.user is None
    eta = clusters.eta(name, limit=jobs).jobs if jobs and not sees_none else ()
    figures = ClusterFigures(clusters.get(name), clusters.accuracy(name), eta)
    return PlainTextResponse(generate_latest(figures), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.put("/{name}/queue", summary="Mirror a queue", dependencies=[SUBMIT, IN_TURN])
def take_queue(clusters: Live, caller: Caller, name: ClusterName, queue: QueueState) -> Receipt:
    """Mirror another scheduler's whole queue.

    For a cluster that is not `watched` yet, this needs the admin scope, and makes it so.
    """
    try:
        return clusters.take_queue(name, queue, may_set_up=caller.may("admin"))
    except NotWatchedError as error:
        raise too_narrow("admin", str(error)) from None


@router.put(
    "/{name}/queue/problem",
    summary="Report failed polls",
    status_code=204,
    dependencies=[SUBMIT, IN_TURN],
)
def note_queue_problem(clusters: Live, name: ClusterName, problem: QueueProblem) -> None:
    """Tell users why the queue cannot be read. The next queue clears it."""
    clusters.note_problem(name, problem)


@router.post("/{name}/history", dependencies=[SUBMIT, IN_TURN])
def add_history(clusters: Live, name: ClusterName, batch: JobBatch) -> Receipt:
    """Store ended jobs, for predictions to learn from. Safe to send twice."""
    return clusters.add_history(name, batch)


@router.get("/{name}/history", dependencies=[READ, HEAVY], response_class=PlainTextResponse)
def get_history(clusters: Seen, name: ClusterName) -> PlainTextResponse:
    """The latest 100,000 jobs that have run, as a trace in CSV."""
    return PlainTextResponse(clusters.history(name))


@router.get("/{name}/jobs/{job}", dependencies=[READ, IN_TURN])
def get_job(clusters: Seen, name: ClusterName, job: Id) -> JobView:
    """Its state, what it waits for, its first prediction and its present one."""
    return clusters.job(name, job)


@router.post("/{name}/jobs/{job}/cancel", dependencies=[SUBMIT, IN_TURN])
def cancel_job(clusters: Live, caller: Caller, name: ClusterName, job: Id) -> JobView:
    """Also cancels its children and fails its dependants. On Ray it needs the execute scope."""
    if clusters.get(name).backend == "ray":
        caller.require("execute")
    return clusters.cancel(name, job)


@router.post(
    "/{name}/jobs/{job}/reports", summary="Report progress", dependencies=[SUBMIT, IN_TURN]
)
def report_on_job(clusters: Live, name: ClusterName, job: Id, report: Report) -> JobView:
    """Say that a job started, stopped, ended or changed, or how far it is. Safe to send twice."""
    return clusters.report(name, job, report)


@router.get("/{name}/jobs/{job}/logs", dependencies=[EXECUTE, IN_TURN])
def get_job_logs(clusters: Live, name: ClusterName, job: Id) -> Logs:
    """The end of the output of each attempt on Ray."""
    return clusters.logs(name, job)


@router.get("/{name}/allocations", dependencies=[READ, IN_TURN])
def get_allocations(clusters: Seen, name: ClusterName) -> Allocations:
    """Which jobs should hold GPUs now, and which do."""
    return clusters.allocations(name)


@router.post("/{name}/snapshots", summary="Predict given jobs", dependencies=[READ, IN_TURN, HEAVY])
def predict_snapshot(
    clusters: Seen, name: ClusterName, request: SnapshotRequest
) -> SnapshotPredictions:
    """Finish times for another scheduler's jobs, under this cluster's settings. Nothing is kept."""
    return clusters.predict_snapshot(name, request)


@router.get("/{name}/accuracy", dependencies=[READ, IN_TURN])
def get_accuracy(clusters: Seen, name: ClusterName) -> Accuracy:
    """Promised against actual finishes, and whether the error has drifted from the study's."""
    return clusters.accuracy(name)


@router.post(
    "/{name}/studies",
    summary="Search again",
    status_code=202,
    dependencies=[SUBMIT, IN_TURN, QUEUES_A_STUDY],
)
def retune_cluster(
    clusters: Live,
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
