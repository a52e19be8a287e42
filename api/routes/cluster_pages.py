"""The dashboard's pages of live clusters."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse, JSONResponse

from queuetune.api.dependencies import READ, Caller, Db, Id, Live, Offset
from queuetune.api.privacy import ClusterName, Seen, list_as_seen, why_studies_are_closed
from queuetune.api.routes.clusters import IN_TURN
from queuetune.api.schemas import StoredId
from queuetune.api.tokens import Identity, Scope
from queuetune.dashboards.promises import (
    ERROR_WINDOW,
    PlottedPromise,
    drift_figure,
    promises_figure,
)
from queuetune.dashboards.rendering import render, render_macro
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.answers.waiting import NAMED_JOBS
from queuetune.scheduler.views import Accuracy, ClusterView
from queuetune.simulator.analysis.accuracy import width_words
from queuetune.storage.paging import DEFAULT_PAGE, nearest_page
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.own_jobs import OwnJobs

_part = partial(render_macro, "parts/cluster.html")
_jobs_part = partial(render_macro, "parts/cluster_jobs.html")
_UNFINISHED_ROWS = 25
_ENDED_ROWS = 10
_FOUND_ROWS = 100
_NEVER = 3e9

router = APIRouter(
    include_in_schema=False, dependencies=[READ], default_response_class=HTMLResponse
)


def _cluster_page(
    clusters: Seen,
    db: Db,
    caller: Caller,
    name: ClusterName,
    offset: Offset = 0,
    q: Annotated[str, Query(max_length=200)] = "",
) -> dict[str, Any]:
    """`parts` has the HTML of each part of the page that changes, by the id of its element."""
    cluster, accuracy, query = clusters.get(name), clusters.accuracy(name), q.strip()
    restricted = isinstance(clusters, OwnJobs)
    user = caller.user_of(name)
    links_study = not (cluster.study and why_studies_are_closed(db, caller))
    parts = {
        "heading": _part("heading", cluster, accuracy, links_study),
        "queues": _part("queues", cluster, accuracy),
        "accuracy": _accuracy_part(accuracy, caller),
    }
    if cluster.switch and caller.may("admin"):
        parts["switched"] = _part("switched", cluster)
    if user or not restricted:
        parts |= _job_lists(clusters, cluster, caller, query, offset)
    values = {"cluster": cluster, "query": query, "restricted": restricted, "user": user}
    return {"visitor": caller, "parts": parts, **values}


def _job_lists(
    clusters: Clusters | OwnJobs, cluster: ClusterView, caller: Identity, query: str, offset: int
) -> dict[str, str]:
    name, user = cluster.name, clusters.user if isinstance(clusters, OwnJobs) else None
    if not query:
        read = partial(clusters.jobs, name, "unfinished", order="running")
        jobs = nearest_page(read, _UNFINISHED_ROWS, offset)
    else:
        jobs = clusters.search(name, query, None, _FOUND_ROWS)[1]
        if not jobs.total and user in (None, query):
            jobs = clusters.search(name, None, query, _FOUND_ROWS)[1]
    ended = clusters.jobs(name, "ended", _ENDED_ROWS, order="ended")
    queue_index = {queue.name: index for index, queue in enumerate(cluster.queues)}
    spans = ((job.predicted_finish or 0) - cluster.now for job in jobs.items)
    horizon = max(round(1.15 * max((span for span in spans if span < _NEVER), default=0)), 1)
    dependants = _dependants(clusters, cluster, caller)
    return {
        "jobs": _jobs_part("jobs", cluster, jobs, query, queue_index, horizon, dependants, user),
        "ended": _jobs_part("ended", cluster, ended, queue_index, user),
    }


def _job_page(clusters: Seen, caller: Caller, name: ClusterName, job: Id) -> dict[str, Any]:
    cluster, view = clusters.get(name), clusters.job(name, job)
    dependants = _dependants(clusters, cluster, caller)
    ids = view.open_dependencies[:NAMED_JOBS] if view.waiting_for else ()
    awaited = clusters.keys(name, ids)
    width = _width_words(clusters.accuracy(name))
    parts = {"job": _jobs_part("job", cluster, view, dependants, awaited, width)}
    return {"visitor": caller, "cluster": cluster, "job": view, "parts": parts}


_ClusterPage = Annotated[dict[str, Any], Depends(_cluster_page)]
_JobPage = Annotated[dict[str, Any], Depends(_job_page)]


@router.get("/clusters")
def show_clusters(
    clusters: Live, db: Db, caller: Caller, offset: Offset = 0, point: StoredId | None = None
) -> str:
    page = nearest_page(partial(list_as_seen, clusters, caller), DEFAULT_PAGE, offset)
    closed = why_studies_are_closed(db, caller)
    return render("clusters.html", visitor=caller, clusters=page, point=point, closed=closed)


@router.get("/clusters/{name}", dependencies=[IN_TURN])
def show_cluster(
    clusters: Live, name: ClusterName, page: _ClusterPage, point: StoredId | None = None
) -> str:
    # The form for quotes needs this much of a site, even of one that the visitor may not see.
    site = clusters.get(name).site
    form = {"scheduler": site and site.scheduler, "counted": site.counted if site else ()}
    return render("cluster.html", point=point, budget=SearchOptions().budgeted(), **form, **page)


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
    clusters: Clusters | OwnJobs, cluster: ClusterView, caller: Identity
) -> Mapping[int, int] | None:
    """None for a visitor who may not cancel."""
    scope: Scope = "execute" if cluster.backend == "ray" else "submit"
    if isinstance(clusters, Clusters) and caller.may(scope) and not cluster.watched:
        return clusters.dependants(cluster.name)
    return None


def _width_words(accuracy: Accuracy) -> str:
    return "" if accuracy.p90_width is None else width_words(accuracy.p90_width)


def _accuracy_part(accuracy: Accuracy, caller: Identity) -> str:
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
    width = _width_words(accuracy)
    return _part("accuracy", accuracy, width, caller.may("submit"), plots, ERROR_WINDOW)
