"""How good promises would have been on a stored history. Nothing is stored."""

from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from queuetune.api.dependencies import SUBMIT, Caller, Db, Id
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import StoredId, examples
from queuetune.base.errors import LimitError
from queuetune.base.value import Value
from queuetune.dashboards.backtest_page import backtest_page
from queuetune.dashboards.rendering import render
from queuetune.scheduler.cluster_spec import ClusterGpus
from queuetune.simulator.experiments.backtest_report import Backtest
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.usecases.backtest import backtest

router = APIRouter(tags=["results"], dependencies=[SUBMIT, HEAVY], route_class=JsonRoute)

MAX_JOBS = 100_000


class BacktestRequest(Value):
    workload: StoredId
    gpus: ClusterGpus | None = None
    """The size of the cluster. With a site it may be left out."""
    site: Site | None = None
    """Left out, sites are fitted along the history, each to the jobs before it."""


_REQUESTS = examples({"A history on 32 GPUs": {"workload": 1, "gpus": 32}})


@router.post("/v1/backtests")
def run_backtest(db: Db, request: Annotated[BacktestRequest, _REQUESTS]) -> Backtest:
    """Predict each job from its past, and score the later half. Allow a minute for 30,000 jobs."""
    if (jobs := get_workload(db, request.workload).jobs) > MAX_JOBS:
        raise LimitError(
            f"A server backtests up to {MAX_JOBS:,} jobs, and this history has {jobs:,}. "
            "Run `queuetune backtest` on its file instead."
        )
    return backtest(load_workload(db, request.workload), request.gpus, site=request.site)


@router.get("/workloads/{workload}/backtest", include_in_schema=False, response_class=HTMLResponse)
def show_backtest(db: Db, caller: Caller, workload: Id, gpus: ClusterGpus | None = None) -> str:
    stored = get_workload(db, workload)
    if gpus is None:
        return render("backtest_form.html", visitor=caller, workload=stored)
    result = run_backtest(db, BacktestRequest(workload=workload, gpus=gpus))
    return backtest_page(result, stored.name, visitor=caller)
