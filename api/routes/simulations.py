"""One run of one policy, on demand."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from queuetune.api.dependencies import SUBMIT, Db
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import SettingsRequest, StoredId, examples
from queuetune.base.errors import InputError
from queuetune.simulator.experiments.budgets import CORE_SECOND
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.storage.workloads import load_workload
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.settings import settings_for
from queuetune.usecases.simulate import Simulation, simulate, simulate_study

router = APIRouter(prefix="/v1/simulations", tags=["results"], route_class=JsonRoute)

MAX_EFFORT = 30 * CORE_SECOND


class SimulationRequest(SettingsRequest):
    """Give `study`, or `workload` with `gpus` and any other setting. Give `policy` or `config`."""

    study: StoredId | None = None
    """Take this study's workload, settings and split, which gives its stored figures again."""
    workload: StoredId | None = None
    policy: str | None = Field(default=None, max_length=100)
    """A baseline's name, such as `easy`, or on a site `today`."""
    config: Config | StoredId | None = None
    """A configuration, or the id of a stored one."""
    metrics: tuple[Annotated[str, Field(max_length=100)], ...] = Field(default=(), max_length=32)
    """Measures beyond the usual ones, such as `p99.9_jct`."""


_REQUESTS = examples(
    {
        "A configuration on a study's jobs": {
            "study": 1,
            "config": {"queues": [{"weight": 0.9, "max_size": 3600}, {"weight": 0.1}]},
        },
        "A baseline on a larger cluster": {"workload": 1, "gpus": 48, "policy": "easy"},
    }
)


@router.post("", dependencies=[SUBMIT, HEAVY])
def run_simulation(db: Db, request: Annotated[SimulationRequest, _REQUESTS]) -> Simulation:
    """Answers when the run has ended, and stores nothing. A very long run is refused with 413."""
    policy, metrics = _policy(db, request), request.metrics
    if request.study and not request.workload:
        if settings := sorted(request.model_fields_set & {*Settings.model_fields}):
            raise InputError(
                f"A study has its own settings. Leave out {', '.join(settings)}, or give workload."
            )
        return simulate_study(db, request.study, policy, metrics=metrics, effort_limit=MAX_EFFORT)
    if request.workload and not request.study:
        jobs = load_workload(db, request.workload)
        given = settings_for(request.given_settings(), lambda: jobs)
        return simulate(jobs, given, policy, metrics=metrics, effort_limit=MAX_EFFORT)
    raise InputError("Give either study or workload.")


def _policy(db: Db, request: SimulationRequest) -> str | Config:
    match request.policy, request.config:
        case str(baseline), None:
            return baseline
        case None, Config() as config:
            return config
        case None, int(point):
            return get_point(db, point).config
    raise InputError("Give either policy or config.")
