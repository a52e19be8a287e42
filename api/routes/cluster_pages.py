"""The dashboard's pages of live clusters."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, JSONResponse

from queuetune.api.dependencies import READ, Caller, Id
from queuetune.api.routes.clusters import IN_TURN, ClusterName, ClustersDependency
from queuetune.api.routes.pages import Offset
from queuetune.api.schemas import MAX_ID
from queuetune.api.tokens import Identity
from queuetune.dashboards.promises import (
    ERROR_WINDOW,
    PlottedPromise,
    drift_figure,
    promises_figure,
)
from queuetune.dashboards.rendering import render, render_macro
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.views import Accuracy, ClusterView, JobView
from queuetune.usecases.live.clusters import Clusters

router = APIRouter(
    include_in_schema=False, dependencies=[READ], default_response_class=HTMLResponse
)

_PARTS = "parts/cluster.html"
_UNFINISHED_ROWS = 25
_ENDED_ROWS = 10
_FOUND_ROWS = 100
_NEVER = 3e9
_Search = Annotated[str, Query(max_length=200)]
_Point = Annotated[int | None, Query(ge=1, le=MAX_ID)]


@router.get("/clusters")
def show_clusters(
    clusters: ClustersDependency, caller: Caller, offset: Offset = 0, point: _Point = None
) -> str:
    page = clusters.list(offset=offset)
    return render("clusters.html", visitor=caller, clusters=page, point=point)


@router.get("/clusters/{name}", dependencies=[IN_TURN])
def show_cluster(
    clusters: ClustersDependency,
    caller: Caller,
    name: ClusterName,
    offset: Offset = 0,
    q: _Search = "",
    point: _Point = None,
) -> str:
    cluster = clusters.get(name)
    parts = _parts(clusters, cluster, caller, offset, q.strip())
    values = {"query": q.strip(), "point": point, "budget": SearchOptions().budgeted()}
    return render("cluster.html", visitor=caller, cluster=cluster, parts=parts, **values)


@router.get("/pages/clusters/{name}", dependencies=[IN_TURN])
def get_cluster_parts(
    clusters: ClustersDependency,
    caller: Caller,
    name: ClusterName,
    offset: Offset = 0,
    q: _Search = "",
) -> JSONResponse:
    return JSONResponse(_parts(clusters, clusters.get(name), caller, offset, q.strip()))


@router.get("/clusters/{name}/jobs/{job}", dependencies=[IN_TURN])
def show_job(clusters: ClustersDependency, caller: Caller, name: ClusterName, job: Id) -> str:
    cluster, view = clusters.get(name), clusters.job(name, job)
    parts = _job_parts(clusters, cluster, view, caller)
    return render("cluster_job.html", visitor=caller, cluster=cluster, job=view, parts=parts)


@router.get("/pages/clusters/{name}/jobs/{job}", dependencies=[IN_TURN])
def get_job_parts(
    clusters: ClustersDependency, caller: Caller, name: ClusterName, job: Id
) -> JSONResponse:
    return JSONResponse(_job_parts(clusters, clusters.get(name), clusters.job(name, job), caller))


def _parts(
    clusters: Clusters, cluster: ClusterView, caller: Identity, offset: int, query: str
) -> dict[str, str]:
    """The HTML of each part of the page that changes, by the id of its element."""
    name = cluster.name
    accuracy = clusters.accuracy(name)
    if not query:
        jobs = clusters.jobs(name, "unfinished", _UNFINISHED_ROWS, offset, "running")
    elif not (jobs := clusters.search(name, query, None, _FOUND_ROWS)[1]).total:
        jobs = clusters.search(name, None, query, _FOUND_ROWS)[1]
    ended = clusters.jobs(name, "ended", _ENDED_ROWS, order="ended")
    queue_index = {queue.name: index for index, queue in enumerate(cluster.queues)}
    spans = ((job.predicted_finish or 0) - cluster.now for job in jobs.items)
    horizon = max(round(1.15 * max((span for span in spans if span < _NEVER), default=0)), 1)
    dependants = _dependants(clusters, cluster, caller)
    return {
        "heading": render_macro(_PARTS, "heading", cluster, accuracy),
        "queues": render_macro(_PARTS, "queues", cluster, accuracy),
        "jobs": render_macro(
            _PARTS, "jobs", cluster, jobs, query, queue_index, horizon, dependants
        ),
        "accuracy": _accuracy_part(accuracy),
        "ended": render_macro(_PARTS, "ended", cluster, ended, queue_index),
    }


def _job_parts(
    clusters: Clusters, cluster: ClusterView, job: JobView, caller: Identity
) -> dict[str, str]:
    return {
        "job": render_macro(_PARTS, "job", cluster, job, _dependants(clusters, cluster, caller))
    }


def _dependants(
    clusters: Clusters, cluster: ClusterView, caller: Identity
) -> Mapping[int, int] | None:
    may_cancel = caller.may("submit") and not cluster.watched
    return clusters.dependants(cluster.name) if may_cancel else None


def _accuracy_part(accuracy: Accuracy) -> str:
    promises = [
        PlottedPromise(
            label=f"Job {job.id} {job.name}".strip(),
            submitted=job.submitted,
            promised=job.promised_finish - job.submitted,
            p90=job.promised_p90_finish - job.submitted,
            actual=job.finish - job.submitted,
        )
        for job in accuracy.jobs
    ]
    plots = []
    if promises:
        plots = [promises_figure(promises), drift_figure(promises, accuracy.expected_prederr)]
    return render_macro(_PARTS, "accuracy", accuracy, plots, ERROR_WINDOW)
