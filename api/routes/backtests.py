"""How good promises would have been on a stored history. Nothing is stored."""

from typing import Annotated

from fastapi import APIRouter, File, UploadFile
from fastapi.responses import HTMLResponse

from queuetune.api.dependencies import SUBMIT, Caller, Db, Id
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import StoredId, examples
from queuetune.base.errors import InputError, LimitError
from queuetune.base.value import Value
from queuetune.dashboards.backtest_page import backtest_part
from queuetune.dashboards.rendering import render
from queuetune.scheduler.cluster_spec import ClusterGpus
from queuetune.simulator.experiments.backtest_report import Backtest
from queuetune.simulator.model.names import MAX_GPUS
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.records import StoredWorkload
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.traces.formats.companions import Companion, site_kind
from queuetune.usecases.backtest import backtest
from queuetune.usecases.sites import DUMP_COMMANDS

router = APIRouter(tags=["results"], dependencies=[SUBMIT, HEAVY], route_class=JsonRoute)

MAX_JOBS = 100_000
_NO_STARTS = (
    "This history has no start times, so there is nothing to hold predictions against. Upload one "
    "that has them, such as sacct's. If the file has such a column, name it under --map."
)


class BacktestRequest(Value):
    workload: StoredId
    gpus: ClusterGpus | None = None
    """The size of the cluster. With a site it may be left out."""
    site: Site | None = None
    """Left out, sites are fitted along the history, each to the jobs before it."""


_REQUESTS = examples({"A history on 32 GPUs": {"workload": 1, "gpus": 32}})


@router.post("/v1/backtests", summary="Score past predictions")
def run_backtest(db: Db, request: Annotated[BacktestRequest, _REQUESTS]) -> Backtest:
    """Predict each job from its past, and score the later half. Allow a minute for 30,000 jobs."""
    if too_large := _too_large(get_workload(db, request.workload)):
        raise LimitError(too_large)
    return backtest(load_workload(db, request.workload), request.gpus, site=request.site)


@router.post("/pages/backtests", include_in_schema=False)
def show_scores(db: Db, request: BacktestRequest) -> dict[str, str]:
    return {"html": backtest_part(run_backtest(db, request))}


@router.post("/pages/sites/kind", include_in_schema=False)
def tell_site_files(files: Annotated[list[UploadFile], File(max_length=32)]) -> Companion:
    """Which reader the files that were dropped on the form are for."""
    return site_kind([each.file for each in files])


@router.get("/workloads/{workload}/backtest", include_in_schema=False, response_class=HTMLResponse)
def show_backtest(db: Db, caller: Caller, workload: Id, gpus: ClusterGpus | None = None) -> str:
    """With `gpus`, which a result's address has, the backtest is run too."""
    stored, scores, refusal = get_workload(db, workload), "", ""
    obstacle = _too_large(stored)
    if not (obstacle or load_workload(db, workload).has("recorded_start")):
        obstacle = _NO_STARTS
    if gpus and not obstacle:
        try:
            scores = backtest_part(run_backtest(db, BacktestRequest(workload=workload, gpus=gpus)))
        except InputError as error:
            refusal = str(error)
    return render(
        "backtest_form.html",
        visitor=caller,
        workload=stored,
        obstacle=obstacle,
        refusal=refusal,
        scores=scores,
        gpus=gpus,
        most_gpus=MAX_GPUS,
        dumps=DUMP_COMMANDS,
    )


def _too_large(workload: StoredWorkload) -> str | None:
    if workload.jobs <= MAX_JOBS:
        return None
    return (
        f"A server backtests up to {MAX_JOBS:,} jobs, and this history has {workload.jobs:,}. "
        "Upload fewer of them, with --since, or run `queuetune backtest` on its file."
    )
