"""Whether to change a cluster's queues, and afterwards whether the gain came."""

from typing import Annotated

from fastapi import APIRouter, Response

from queuetune.api.dependencies import READ, Caller, Db, Id
from queuetune.api.downloads import download
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import StoredId, examples, part_of
from queuetune.api.tokens import Identity
from queuetune.base.value import Value
from queuetune.optimizer.advice.advice import Advice, AdviceRequest
from queuetune.optimizer.advice.follow_up import FollowUp
from queuetune.optimizer.preferences.request import ShortText
from queuetune.simulator.model.sites.field_types import Moment
from queuetune.storage.database import Database
from queuetune.storage.workloads import load_workload
from queuetune.usecases.fronts.advise import answer_advice
from queuetune.usecases.fronts.brief import brief_html
from queuetune.usecases.fronts.follow_up import follow_up
from queuetune.usecases.searching.derived import study_with_installed

router = APIRouter(tags=["results"], dependencies=[READ, HEAVY], route_class=JsonRoute)

_EXAMPLES = examples(
    {
        "The lowest wait": {},
        "Predictable, and nobody loses much": {
            "query": "schederr <= 10% and worst_user_wait_ratio <= 2"
        },
    }
)


class AdviceBody(AdviceRequest):
    installed: StoredId | None = None
    """A point that has been applied. If the study was searched without it, the advice is that of
    a small study with it, which is made once and needs the scope `submit`."""


Asked = Annotated[AdviceBody, _EXAMPLES]


def _advice(db: Database, caller: Identity, study: int, asked: AdviceBody) -> Advice:
    if asked.installed:
        study = study_with_installed(db, study, asked.installed, lambda: caller.require("submit"))
    return answer_advice(db, study, part_of(asked, AdviceRequest))


class FollowUpRequest(Value):
    workload: StoredId
    """The stored history since the change, with recorded starts."""
    current: ShortText | None = None
    """With no site, the baseline that the cluster ran before."""
    since: Moment | None = None
    """When it was installed, on the history's clock. Left out: after its study's last job."""


@router.post("/v1/studies/{study}/advice", summary="Get advice")
def advise(db: Db, caller: Caller, study: Id, asked: Asked) -> Advice:
    """Say whether to change, with the gain on held-out jobs, who loses and whether it lasts."""
    return _advice(db, caller, study, asked)


@router.post(
    "/v1/studies/{study}/brief",
    summary="Get printable advice",
    response_class=Response,
    responses={200: {"content": {"text/html": {}}}},
)
def get_brief(db: Db, caller: Caller, study: Id, asked: Asked) -> Response:
    """The same advice as a file that prints on one page."""
    brief = brief_html(db, _advice(db, caller, study, asked))
    return download(brief, f"brief-{study}.html", "text/html")


@router.post("/v1/configs/{point}/follow-up", summary="Check the gain")
def follow_up_on_point(db: Db, point: Id, asked: FollowUpRequest) -> FollowUp:
    """Say whether a point's gain came, from the history since it was applied."""
    jobs = load_workload(db, asked.workload)
    return follow_up(db, point, jobs, current=asked.current, since=asked.since)
