"""The dashboard's pages of live clusters."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse, JSONResponse

from queuetune.api.dependencies import READ, Caller, Id, Live, Offset
from queuetune.api.routes.clusters import IN_TURN, ClusterName
from queuetune.api.schemas import StoredId
from queuetune.api.tokens import Identity
from queuetune.dashboards.promises import (
    ERROR_WINDOW,
    PlottedPromise,
    drift_figure,
    promises_figure,
)
from queuetune.dashboards.rendering import render, render_macro
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.views import Accuracy, ClusterView
from queuetune.usecases.live.clusters import Clusters

router = APIRouter(
    include_in_schema=False, dependencies=[READ], default_response_class=HTMLResponse
)

_part = partial(render_macro, "parts/cluster.html")
_UNFINISHED_ROWS = 25
_ENDED_ROWS = 10
_FOUND_ROWS = 100
_NEVER = 3e9


def _cluster_page(
    clusters: Live,
    caller: Caller,
    name: ClusterName,
    offset: Offset = 0,
    q: Annotated[str, Query(max_length=200)] = "",
) -> dict[str, Any]:
    """`parts` has the HTML of each part of the page that changes, by the id of its element."""
    cluster, accuracy, query = clusters.get(name), clusters.accuracy(name), q.strip()
    if not query:
        jobs = clusters.jobs(name, "unfinished", _UNFINISHED_ROWS, offset, "running")
    elif not (jobs := clusters.search(name, query, None, _FOUND_ROWS)[1]).total:
        jobs = clusters.search(name, None, query, _FOUND_ROWS)[1]
    ended = clusters.jobs(name, "ended", _ENDED_ROWS, order="ended")
    queue_index = {queue.name: index for index, queue in enumerate(cluster.queues)}
    spans = ((job.predicted_finish or 0) - cluster.now for job in jobs.items)
    horizon = max(round(1.15 * max((span for span in spans if span < _NEVER), default=0)), 1)
    dependants = _dependants(clusters, cluster, caller)
    parts = {
        "heading": _part("heading", cluster, accuracy),
        "queues": _part("queues", cluster, accuracy),
        "jobs": _part("jobs", cluster, jobs, query, queue_index, horizon, dependants),
        "accuracy": _accuracy_part(accuracy),
        "ended": _part("ended", cluster, ended, queue_index),
    }
    return {"visitor": caller, "cluster": cluster, "query": query, "parts": parts}


def _job_page(clusters: Live, caller: Caller, name: ClusterName, job: Id) -> dict[str, Any]:
    cluster, view = clusters.get(name), clusters.job(name, job)
    parts = {"job": _part("job", cluster, view, _dependants(clusters, cluster, caller))}
    return {"visitor": caller, "cluster": cluster, "job": view, "parts": parts}


_ClusterPage = Annotated[dict[str, Any], Depends(_cluster_page)]
_JobPage = Annotated[dict[str, Any], Depends(_job_page)]


@router.get("/clusters")
def show_clusters(
    clusters: Live, caller: Caller, offset: Offset = 0, point: StoredId | None = None
) -> str:
    page = clusters.list(offset=offset)
    return render("clusters.html", visitor=caller, clusters=page, point=point)


@router.get("/clusters/{name}", dependencies=[IN_TURN])
def show_cluster(page: _ClusterPage, point: StoredId | None = None) -> str:
    return render("cluster.html", point=point, budget=SearchOptions().budgeted(), **page)


@router.get("/pages/clusters/{name}", dependencies=[IN_TURN])
def get_cluster_parts(page: _ClusterPage) -> JSONResponse:
    return JSONResponse(page["parts"])


@router.get("/clusters/{name}/jobs/{job}", dependencies=[IN_TURN])
def show_job(page: _JobPage) -> str:
    return render("cluster_job.html", **page)


@router.get("/pages/clusters/{name}/jobs/{job}", dependencies=[IN_TURN])
def get_job_parts(page: _JobPage) -> JSONResponse:
    return JSONResponse(page["parts"])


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
    return _part("accuracy", accuracy, plots, ERROR_WINDOW)
