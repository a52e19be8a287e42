"""The dashboard's pages of live clusters."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, JSONResponse

from queuetune.api.dependencies import READ, Caller
from queuetune.api.routes.clusters import ClusterName, ClustersDependency
from queuetune.api.routes.pages import Offset
from queuetune.api.tokens import Identity
from queuetune.dashboards.promises import (
    ERROR_WINDOW,
    PlottedPromise,
    drift_figure,
    promises_figure,
)
from queuetune.dashboards.rendering import render, render_macro
from queuetune.scheduler.views import Accuracy, ClusterView
from queuetune.usecases.live.clusters import Clusters

router = APIRouter(
    include_in_schema=False, dependencies=[READ], default_response_class=HTMLResponse
)

_PARTS = "parts/cluster.html"
_UNFINISHED_ROWS = 25
_ENDED_ROWS = 10


@router.get("/clusters")
def show_clusters(clusters: ClustersDependency, caller: Caller, offset: Offset = 0) -> str:
    return render("clusters.html", visitor=caller, clusters=clusters.list(offset=offset))


@router.get("/clusters/{name}")
def show_cluster(
    clusters: ClustersDependency, caller: Caller, name: ClusterName, offset: Offset = 0
) -> str:
    cluster = clusters.get(name)
    parts = _parts(clusters, cluster, caller, offset)
    return render("cluster.html", visitor=caller, cluster=cluster, parts=parts)


@router.get("/pages/clusters/{name}")
def get_cluster_parts(
    clusters: ClustersDependency, caller: Caller, name: ClusterName, offset: Offset = 0
) -> JSONResponse:
    return JSONResponse(_parts(clusters, clusters.get(name), caller, offset))


def _parts(
    clusters: Clusters, cluster: ClusterView, caller: Identity, offset: int
) -> dict[str, str]:
    """The HTML of each part of the page that changes, by the id of its element."""
    accuracy = clusters.accuracy(cluster.name)
    jobs = clusters.jobs(cluster.name, "unfinished", _UNFINISHED_ROWS, offset)
    ended = clusters.jobs(cluster.name, "ended", _ENDED_ROWS)
    queue_index = {queue.name: index for index, queue in enumerate(cluster.queues)}
    last_finish = max((job.predicted_finish or 0 for job in jobs.items), default=0)
    horizon = max(round(1.15 * (last_finish - cluster.now)), 1)
    return {
        "heading": render_macro(_PARTS, "heading", cluster, accuracy),
        "queues": render_macro(_PARTS, "queues", cluster, accuracy),
        "jobs": render_macro(
            _PARTS, "jobs", cluster, jobs, queue_index, horizon, caller.may("submit")
        ),
        "accuracy": _accuracy_part(accuracy),
        "ended": render_macro(_PARTS, "ended", ended, queue_index),
    }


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
