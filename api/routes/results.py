"""What a study found: its front, the answer to a query, and single points."""

from typing import Annotated

from fastapi import APIRouter, Response

from queuetune.api.dependencies import READ, Db, Id
from queuetune.api.downloads import download
from queuetune.api.json_route import JsonRoute
from queuetune.api.schemas import examples
from queuetune.optimizer.front import Front, Point
from queuetune.optimizer.preferences.answer import Answer
from queuetune.optimizer.preferences.request import Query
from queuetune.usecases.fronts import results
from queuetune.usecases.fronts.query import answer_query

router = APIRouter(prefix="/v1", tags=["results"], dependencies=[READ], route_class=JsonRoute)

_QUERIES = examples(
    {
        "Text": {"query": "prederr ≤ 5% and fairness ≥ θ", "params": {"θ": 0.8}},
        "Against the best baseline": {"query": "jct <= 1.5x minimize p99_prederr"},
        "Structured": {
            "query": {
                "and": [
                    {"metric": "prederr", "op": "<=", "value": 5},
                    {"metric": "p99_jct", "op": "<", "value": "2d"},
                ]
            },
            "maximize": "fairness",
        },
    }
)


@router.get("/studies/{study}/front")
def get_front(db: Db, study: Id) -> Front:
    """The front and the baselines; of a running study, those so far."""
    return results.get_front(db, study)


@router.get(
    "/studies/{study}/front.csv",
    summary="Download the front",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
def get_front_csv(db: Db, study: Id) -> Response:
    """The front and the baselines as a table that is safe to open in a spreadsheet."""
    table = results.front_csv(results.get_front(db, study))
    return download(table, f"study-{study}-front.csv", "text/csv")


@router.post("/studies/{study}/query", summary="Choose a point")
def query_study(db: Db, study: Id, query: Annotated[Query, _QUERIES]) -> Answer:
    """Find the points that meet a preference. With no match, `nearest` says what comes closest."""
    return answer_query(db, study, query)


@router.get("/configs/{point}")
def get_point(db: Db, point: Id) -> Point:
    """One evaluated configuration, with its figures."""
    return results.get_point(db, point)
