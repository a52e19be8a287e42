"""One run of one policy, or several side by side, on demand."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from queuetune.api.dependencies import SUBMIT, Db
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import Name, SettingsRequest, StoredId, examples
from queuetune.base.errors import InputError
from queuetune.optimizer.options import MAX_PREFERENCE
from queuetune.optimizer.preferences.request import ShortText
from queuetune.simulator.experiments.budgets import CORE_SECOND
from queuetune.simulator.experiments.capacity import HALF_THE_WAIT
from queuetune.simulator.experiments.comparison import Comparison
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.workloads import load_workload
from queuetune.usecases.compare import compare
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.installed import installed_elsewhere, installed_settings
from queuetune.usecases.settings import settings_for
from queuetune.usecases.simulate import Simulation, simulate, simulate_study

router = APIRouter(tags=["results"], dependencies=[SUBMIT, HEAVY], route_class=JsonRoute)

MAX_EFFORT = 30 * CORE_SECOND
MAX_WHAT_IFS = 8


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


@router.post("/v1/simulations")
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


class ComparisonRequest(SettingsRequest):
    """Give `workload` with today's `site` or `gpus`, and whatever is to be held against them."""

    workload: StoredId
    configs: dict[Name, Config | StoredId] = Field(default_factory=dict, max_length=MAX_WHAT_IFS)
    """Changes by name: each a configuration, or the id of a stored one."""
    sites: dict[Name, Site] = Field(default_factory=dict, max_length=MAX_WHAT_IFS)
    """Other sites by name."""
    baselines: tuple[ShortText, ...] | None = Field(default=None, max_length=16)
    """Left out: all of them."""
    current: ShortText | None = None
    """With no site, the baseline that the cluster runs."""
    installed: StoredId | None = None
    """A point that has been applied, which is then part of today. With no `site`, that of its
    study is taken, and `gpus` may be left out."""
    metric: ShortText = "avg_jct"
    """What the winner is best at."""
    nodes_for: str | None = Field(default=None, max_length=MAX_PREFERENCE)
    """Bounds to count the added nodes for, such as `p90_wait <= 0.5x today`."""
    gpus_per_node: float | None = Field(default=None, gt=0, le=1024)
    """For `nodes_for`, where the site lists no nodes. Left out, the history may show it."""


_COMPARISONS = examples(
    {
        "The nodes that halve the wait": {"workload": 1, "gpus": 32, "nodes_for": HALF_THE_WAIT},
        "A lower maximum time limit": {
            "workload": 1,
            "site": {"gpus": 32},
            "configs": {"12 hours": {"site": {"max_time": "12h"}}},
        },
    }
)


@router.post("/v1/comparisons", summary="Ask what if")
def run_comparison(db: Db, request: Annotated[ComparisonRequest, _COMPARISONS]) -> Comparison:
    """Hold changes and other sites against today, or count nodes. It stores nothing.

    That takes many runs, so a history on which one takes seconds is refused with 413.
    """
    jobs = load_workload(db, request.workload)
    configs = {
        name: get_point(db, config).config if isinstance(config, int) else config
        for name, config in request.configs.items()
    }
    given, sites = request.given_settings(), request.sites
    if not (point := request.installed):
        settings = settings_for(given, lambda: jobs)
    elif request.current:
        raise InputError("current and installed both say what runs today. Give one of them.")
    else:
        settings = installed_settings(db, given, point, lambda: jobs)
        sites = installed_elsewhere(db, sites, point, jobs)
    return compare(
        jobs,
        settings,
        configs,
        baselines=request.baselines,
        current=request.current,
        metric=request.metric,
        sites=sites,
        nodes_for=request.nodes_for,
        gpus_per_node=request.gpus_per_node,
        effort_limit=MAX_EFFORT,
    )


def _policy(db: Db, request: SimulationRequest) -> str | Config:
    match request.policy, request.config:
        case str(baseline), None:
            return baseline
        case None, Config() as config:
            return config
        case None, int(point):
            return get_point(db, point).config
    raise InputError("Give either policy or config.")
