"""Why the jobs of a stored history waited. Nothing is stored."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import Field

from queuetune.api.dependencies import READ, SUBMIT, Caller, Db, Id
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import StoredId, examples
from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.dashboards.rendering import render
from queuetune.simulator.analysis.metric_names import SHORT_LIMIT
from queuetune.simulator.model.names import MAX_GPUS, MAX_SECONDS
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.records import StoredWorkload
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.usecases.explain import Explanation, can_explain, explain

router = APIRouter(tags=["results"], route_class=JsonRoute)


class ExplanationRequest(Value):
    workload: StoredId
    gpus: int | None = Field(default=None, ge=1, le=MAX_GPUS)
    """The size of the cluster. Left out: the site's, or the one that the history suggests."""
    site: Site | Literal["fit", "none"] | None = None
    """Left out, the GPUs are one pool with the caps and outages that show in the record."""
    short: float = Field(default=SHORT_LIMIT, gt=0, le=MAX_SECONDS)
    """A job is short if its time limit is at most so many seconds."""


_REQUESTS = examples({"A history on 32 GPUs": {"workload": 1, "gpus": 32}})


@router.post("/v1/explanations", summary="Explain the waits", dependencies=[SUBMIT, HEAVY])
def explain_workload(db: Db, request: Annotated[ExplanationRequest, _REQUESTS]) -> Explanation:
    """Give each second of each recorded wait to a cause. With a fit, allow a minute."""
    gpus = request.gpus
    if request.site in (None, "none"):
        gpus = gpus or _suggested_gpus(get_workload(db, request.workload))
    jobs = load_workload(db, request.workload)
    return explain(jobs, gpus, site=request.site, short=request.short)


@router.get(
    "/workloads/{workload}",
    dependencies=[READ, HEAVY],
    include_in_schema=False,
    response_class=HTMLResponse,
)
def show_workload(
    db: Db,
    caller: Caller,
    workload: Id,
    gpus: Annotated[int | None, Query(ge=1, le=MAX_GPUS)] = None,
    site: Literal["fit"] | None = None,
) -> str:
    if site:
        caller.require("submit")
    stored, jobs = get_workload(db, workload), load_workload(db, workload)
    try:
        explanation, refusal = explain(jobs, gpus or _suggested_gpus(stored), site=site), None
    except InputError as error:
        explanation, refusal = None, str(error)
    return render(
        "explanation.html",
        visitor=caller,
        title=stored.name,
        workload=stored,
        explanation=explanation,
        refusal=refusal,
        has_starts=can_explain(jobs),
        gpus=gpus,
        most_gpus=MAX_GPUS,
    )


def _suggested_gpus(workload: StoredWorkload) -> int | None:
    """The file may have stated a size, which the stored jobs do not."""
    return (workload.summary or {}).get("suggested_gpus")
