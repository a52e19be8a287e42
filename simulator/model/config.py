"""A change: queues that sort jobs by demand, and the settings that differ from today's site."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, model_validator

from queuetune.base.errors import InputError
from queuetune.base.value import Value, is_none
from queuetune.simulator.model.names import (
    MAX_POINTS,
    MAX_QUEUES,
    Backfill,
    Estimates,
    Mode,
    SlurmMapping,
)
from queuetune.simulator.model.routing import first_queue
from queuetune.simulator.model.sites.field_types import Span
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange

LEAST_WEIGHT = 1e-12
_GANG_ONLY = "`max_share` and `site` are for gang mode, where a job holds all of its GPUs or none"
_MODE_SETTINGS: dict[Mode, set[str]] = {
    "elastic": {"min_efficiency", "efficiency_step"},
    "gang": {"backfill", "reclaim", "slurm_mapping", "points", "site"},
}


class Queue(Value):
    """One queue. A job joins the first queue whose bounds it meets; bounds are inclusive."""

    name: str = Field(min_length=1, max_length=63)
    """Unique in its configuration. Left out, it is q0, q1 and so on."""
    weight: float = Field(ge=LEAST_WEIGHT, le=1e12)
    """The queue's claim on the cluster, relative to the other weights."""
    max_size: float | None = Field(default=None, gt=0)
    """The largest estimated size, in GPU-seconds."""
    max_time: Span | None = Field(default=None, gt=0)
    """The longest time limit, in seconds. A job with no limit counts with its estimate."""
    max_gpus: float | None = Field(default=None, gt=0)
    """The widest job."""
    min_scaling: float | None = Field(default=None, ge=0)
    """The lowest speed-up per GPU at the job's full width."""
    max_share: float | None = Field(default=None, gt=0, le=1)
    """Gang: the part of the cluster's GPUs that its jobs may hold at once."""

    @property
    def bounded(self) -> bool:
        return {self.max_size, self.max_time, self.max_gpus, self.min_scaling} != {None}


class Config(Value):
    """A change: an ordered list of queues, the settings of one mode, and those of the site."""

    version: Literal[1] = 1
    mode: Mode | None = None
    """The mode that sizes refer to. Left out, the configuration serves either mode."""
    estimates: Estimates | None = None
    """The estimate that the size bounds were tuned on."""
    queues: tuple[Queue, ...] = Field(min_length=1, max_length=MAX_QUEUES)
    min_efficiency: float = Field(default=0.0, ge=0, le=1)
    """Elastic: jobs are first capped at the width where speed-up per GPU falls below this."""
    efficiency_step: float = Field(default=0.1, ge=0.01, le=1)
    """Elastic: how far that threshold drops each time the caps leave GPUs idle."""
    backfill: Backfill = "heads"
    """Gang: which jobs may start ahead of a blocked one."""
    reclaim: bool = False
    """Gang: whether a queue below its share may evict jobs of queues above theirs."""
    slurm_mapping: SlurmMapping | None = None
    """Gang, on Slurm only: what the weights become. Left out, it is simulated as `priority`."""
    points: int | None = Field(default=None, ge=0, le=MAX_POINTS, exclude_if=is_none)
    """Gang, on a site only: the priority points that the heaviest queue adds to the site's own.
    Left out, as many as the site's own factors can give together; for a lone queue, none."""
    site: SiteChange | None = Field(default=None, exclude_if=is_none)
    """The site's settings that differ from today's, as a site file spells them."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, data: Any) -> Any:
        # An exported file says where it came from, which is no part of the configuration.
        if isinstance(data, dict) and isinstance(data.get("source"), str):
            data = {key: value for key, value in data.items() if key != "source"}
        if isinstance(data, dict) and data.get("site"):
            data = {"queues": [{"weight": 1}], **data}
        if not isinstance(data, dict) or not isinstance(data.get("queues"), list | tuple):
            return data
        queues = [
            {"name": f"q{index}", **queue} if isinstance(queue, dict) else queue
            for index, queue in enumerate(data["queues"])
        ]
        return {**data, "queues": queues}

    @model_validator(mode="after")
    def _check_queues(self) -> Self:
        names = [queue.name for queue in self.queues]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two queues are named {name!r}; give each its own name")
        if self.queues[-1].bounded:
            raise ValueError(
                f"the last queue, {names[-1]!r}, takes every other job, so remove its bounds"
            )
        if self.mode == "elastic" and self.limits:
            raise ValueError(_GANG_ONLY)
        return self

    @classmethod
    def single_queue(cls, mode: Mode | None = None, backfill: Backfill = "none") -> Self:
        """FIFO in elastic mode; FCFS in gang mode, or EASY with backfill `all`."""
        queues = (Queue(name="q0", weight=1),)
        if mode == "elastic":
            return cls(mode=mode, queues=queues)
        return cls(mode=mode, queues=queues, backfill=backfill)

    @property
    def shares(self) -> tuple[float, ...]:
        """The weights as fractions of the cluster."""
        total = sum(queue.weight for queue in self.queues)
        return tuple(queue.weight / total for queue in self.queues)

    @property
    def has_max_share(self) -> bool:
        return any(queue.max_share for queue in self.queues)

    @property
    def limits(self) -> list[str]:
        """What it sets beside the order of jobs, by the file's own names."""
        return ["max_share"] * self.has_max_share + [".".join(place) for place in self.site or ()]

    @property
    def brings_queues(self) -> bool:
        """On a site, a lone queue with no share leaves the order of jobs as it is."""
        return len(self.queues) > 1 or self.queues[0].max_share is not None

    def applied_to(self, site: Site) -> Site:
        return self.site.applied_to(site) if self.site else site

    def most_gpus(self, gpus: int) -> list[float]:
        """By queue, in whole GPUs, as a scheduler takes a cap."""
        shares = (queue.max_share for queue in self.queues)
        return [math.floor(share * gpus + 1e-9) if share else math.inf for share in shares]

    def queue_points(self, site: Site | None) -> list[int]:
        """What each queue adds to a job's priority on a site, in proportion to its weight."""
        most = self.points
        if most is None:
            assert site
            most = min(self.applied_to(site).priority_scale, MAX_POINTS) * (len(self.queues) > 1)
        heaviest = max(queue.weight for queue in self.queues)
        return [round(most * queue.weight / heaviest) for queue in self.queues]

    def bounds(self) -> tuple[list[float], list[float], list[float], list[float]]:
        """`max_size`, `max_time`, `max_gpus` and `min_scaling` by queue; wide open if absent."""
        return (
            [queue.max_size or math.inf for queue in self.queues],
            [queue.max_time or math.inf for queue in self.queues],
            [queue.max_gpus or math.inf for queue in self.queues],
            [queue.min_scaling or 0.0 for queue in self.queues],
        )

    def route(self, size: float | None, seconds: float, gpus: float, scaling: float = 1.0) -> int:
        """The index of a job's queue. A job with no estimate of its size goes to the last.

        `seconds` is its time limit, or failing that its estimated run time.
        """
        if size is None:
            return len(self.queues) - 1
        return first_queue(size, seconds, gpus, scaling, len(self.queues), *self.bounds())

    def require_mode(self, mode: Mode) -> None:
        if self.mode not in (None, mode):
            raise InputError(
                f"This configuration was made for {self.mode} mode, but the run is in {mode} "
                f"mode, where size means something else. Use --mode {self.mode}, or search again."
            )
        if mode == "elastic" and self.limits:
            raise InputError(f"{_GANG_ONLY}. Use --mode gang.")

    def to_dict(self) -> dict[str, Any]:
        """The file format: no absent bounds, and no settings of the other mode."""
        foreign = [names for mode, names in _MODE_SETTINGS.items() if self.mode not in (None, mode)]
        return self.model_dump(mode="json", exclude_none=True, exclude=set().union(*foreign))


# Written as in a configuration file. The lambda hides the return type, which keeps the schema.
ConfigFile = Annotated[Config, PlainSerializer(lambda config: config.to_dict())]
