"""Works out a cluster's settings from a request, from what it had, and from a study."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag, model_validator

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler.cluster_spec import (
    ClusterGpus,
    ClusterSettings,
    ClusterSpec,
    Expectation,
    Source,
    check_mirrors,
)
from queuetune.simulator.chains import max_times
from queuetune.simulator.kernels.rules import check_policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.job_requests import Label
from queuetune.simulator.model.names import Estimates, Mode, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.targets import require_mode
from queuetune.storage.database import Database
from queuetune.storage.studies import get_study
from queuetune.storage.workloads import load_workload
from queuetune.usecases.fronts.results import get_point

_NULLABLE = {"config", "checkpoint_interval", "target", "site", "keep_ended", "watched"}
_OF_THE_CLUSTER = ("gpus", "site", "restart_cost", "checkpoint_interval")


def _kind_of(config: object) -> str:
    if isinstance(config, dict | Config):
        return "queues"
    return "previous" if config == "previous" else "id"


_Curve = Annotated[tuple[float, ...], Field(min_length=1, max_length=4096)]
_ConfigOrPoint = Annotated[
    Annotated[Config, Tag("queues")]
    | Annotated[int, Field(ge=1, lt=2**63), Tag("id")]
    | Annotated[Literal["previous"], Tag("previous")],
    Discriminator(_kind_of),
]


class ClusterRequest(ClusterSettings):
    """A new cluster needs only `gpus`. Fields that are left out keep their values, so the defaults
    are those of a new cluster."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"gpus": 32, "mode": "gang"}]})

    gpus: ClusterGpus | None = None  # type: ignore[assignment]
    mode: Mode | None = None  # type: ignore[assignment]
    """At first: the configuration's, else elastic if there are curves, else gang."""
    config: _ConfigOrPoint | None = None  # type: ignore[assignment]
    """A configuration, the id of a stored point, null for FIFO, or `previous` to switch back.
    Unless the cluster is watched, a point also sets its mode, estimates, curves and target."""
    speedups: dict[Label, _Curve] | None = Field(default=None, max_length=256)
    """Each model's speed-up on 1, 2, 3 … GPUs."""
    watched: str | None = Field(default=None, pattern=r"^[a-z][a-z0-9-]{0,31}$")
    """The scheduler whose queue it mirrors, such as slurm; null to take jobs of its own, which
    marks the unfinished mirrored ones as cancelled."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """A null for a setting that cannot be taken away counts as leaving it out."""
        if not isinstance(data, dict):
            return data
        needed = cls.model_fields.keys() - _NULLABLE
        return {name: x for name, x in data.items() if x is not None or name not in needed}


@dataclass(frozen=True)
class Tuning:
    """What comes with a configuration."""

    implied: dict[str, Any] = field(default_factory=dict)
    """Itself, and the settings without which it would not mean the same."""
    suggested: dict[str, Any] = field(default_factory=dict)
    """Settings for a cluster that does not have its own yet."""
    speedups: Speedups = field(default_factory=Speedups)
    scheduler: Target | None = None
    """Under whose rules a point was found, on a site or on a pool."""


def find_tuning(db: Database, request: ClusterRequest) -> Tuning:
    """A stored point may be simulated, so call this before locking the cluster."""
    if "config" not in request.model_fields_set or request.config == "previous":
        return Tuning()
    if (config := request.config) is None or isinstance(config, Config):
        implied: dict[str, Any] = {"config": config, "expectation": None, "target": None}
        if config and config.mode:
            implied["mode"] = config.mode
        if config and config.estimates:
            implied["estimates"] = _source(config.estimates)
        return Tuning(implied)
    point = get_point(db, int(config))
    study = get_study(db, point.study)
    settings, workload = study.settings, load_workload(db, study.workload)
    prederr = (point.holdout or point.metrics).get("avg_prederr")
    implied = {
        "config": point.config,
        "expectation": Expectation(
            study=point.study, point=point.id, prederr=prederr, gpus=settings.gpus
        ),
        "mode": settings.mode,
        "estimates": _source(settings.estimates),
        "predict_on": _source(settings.predict_on),
        "target": settings.target,
    }
    suggested = {name: getattr(settings, name) for name in _OF_THE_CLUSTER}
    return Tuning(implied, suggested, workload.speedups, settings.scheduler)


def settle(request: ClusterRequest, tuning: Tuning, present: ClusterSpec | None) -> ClusterSpec:
    given = {name: getattr(request, name) for name in request.model_fields_set - {"config"}}
    had = present.model_dump(exclude={"config"}) if present else tuning.suggested
    # FIFO is made anew, so that it follows a change of mode.
    if present and present.config != Config.single_queue(present.mode):
        had["config"] = present.config
    implied = _switched(request, tuning, present) if present else _first(request, tuning)
    values = had | implied | given
    if site := (given if present else values).get("site"):
        values |= {"gpus": given.get("gpus", site.total_gpus), "mode": given.get("mode", "gang")}
    if "gpus" not in values:
        raise InputError("A new cluster needs its size. Give gpus (--gpus N).")
    # The jobs of a watched cluster name no model.
    curves = {} if values.get("watched") else dict(tuning.speedups)
    values["speedups"] = dict(Speedups({**curves, **values.get("speedups", {})}))
    mode = values.setdefault("mode", "elastic" if values["speedups"] else "gang")
    config = values.get("config") or Config.single_queue(mode)
    config.require_mode(mode)
    require_mode(values.get("target"), mode)
    spec = ClusterSpec.parse(values | {"config": config.replace(mode=mode)})
    settings = Settings.parse({x: getattr(spec, x) for x in ("gpus", "mode", "target", "site")})
    check_policy(config, settings)
    check_mirrors(spec)
    # A watched scheduler applies its own maximum, which shows in its jobs' limits.
    if max_times(spec.rules) and not spec.watched:
        raise InputError(
            "A live cluster does not end a job at a maximum time limit. Take `max_time` out of the "
            "site and the change; `simulate` and `compare` can try it."
        )
    if present and "config" in request.model_fields_set and spec.regime != present.regime:
        return spec.replace(previous=present.regime)
    return spec


def _first(request: ClusterRequest, tuning: Tuning) -> dict[str, Any]:
    if request.config == "previous":
        raise InputError("A new cluster has no previous configuration. Leave it out.")
    return tuning.implied


def _switched(request: ClusterRequest, tuning: Tuning, present: ClusterSpec) -> dict[str, Any]:
    """What a new configuration changes of a cluster that exists, whose size and site it keeps."""
    if request.config == "previous":
        if present.previous is None:
            raise ConflictError("This cluster has not switched yet, so it cannot switch back.")
        return {name: value for name, value in present.previous if name != "models"}
    changes = dict(tuning.implied)
    if not isinstance(request.config, int):
        return changes
    site = request.site if "site" in request.model_fields_set else present.site
    if changes["mode"] == "elastic" and (site or present.watched):
        raise ConflictError(
            f"Point {request.config} resizes running jobs, which this cluster's scheduler never "
            "does. Choose a point from a study of this cluster's own jobs."
        )
    if changes["config"].site and not site:
        raise ConflictError(
            f"Point {request.config} changes settings of its study's site, and this cluster is one "
            "pool of GPUs. Choose a point from a study of this cluster's own jobs."
        )
    if present.watched:
        # Its scheduler knows only the time limits, whatever the study assumed.
        del changes["estimates"], changes["predict_on"]
    if site:
        changes["target"] = None if tuning.scheduler != site.scheduler else changes["target"]
    elif present.watched in get_args(Target):
        changes["target"] = present.watched
    else:
        changes["target"] = tuning.scheduler
    return changes


def _source(estimates: Estimates | None) -> Source:
    return next((source for source in get_args(Source) if source == estimates), "stated")
