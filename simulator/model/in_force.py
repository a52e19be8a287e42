"""The rules that hold on a cluster with a change of ours installed, now and before."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, overload

from queuetune.base.arrays import Flags
from queuetune.base.errors import InputError
from queuetune.simulator.model.config import LEAST_WEIGHT, Config, Queue
from queuetune.simulator.model.names import FIRST_DATE, TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.installed import Installation, Installed, InstalledQueue
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange
from queuetune.simulator.model.sites.team_classes import class_values
from queuetune.simulator.model.workload import Workload

_STANDING = {"points", "value"}


class Era(NamedTuple):
    """Jobs submitted after `since`, and up to `until`, ran under these settings' `today`."""

    since: float
    until: float
    settings: Settings

    @property
    def is_present(self) -> bool:
        return self.until == math.inf

    def holds_for(self, jobs: Workload) -> Flags:
        return (jobs.submit_time > self.since) & (jobs.submit_time <= self.until)


def installed_of(settings: Settings) -> Installation | None:
    """The latest change that is part of today, on a site or a pool."""
    return settings.site.installed if settings.site else settings.in_force


def installed_queues(site: Site | None) -> tuple[InstalledQueue, ...]:
    return site.installed.queues if site and site.installed else ()


@lru_cache(maxsize=16)
def as_config(queues: tuple[InstalledQueue, ...]) -> Config:
    """The overlay that gives exactly these points."""
    return Config(
        mode="gang",
        points=max(queue.points for queue in queues),
        queues=tuple(
            Queue(weight=queue.points or LEAST_WEIGHT, **queue.model_dump(exclude=_STANDING))
            for queue in queues
        ),
    )


def as_installed(config: Config, site: Site) -> tuple[InstalledQueue, ...]:
    """The queues that an overlay puts on the site. Slurm does not know how a job scales."""
    unused = {"weight", "min_scaling"} if site.scheduler == "slurm" else {"weight"}
    points = config.queue_points(site)
    values = [None] * len(points) if site.scheduler == "slurm" else class_values(points, site)
    return tuple(
        InstalledQueue(points=own, value=value, **queue.model_dump(exclude=unused))
        for queue, own, value in zip(config.queues, points, values, strict=True)
    )


def queue_priorities(config: Config, site: Site) -> list[int]:
    """What each queue's jobs get on Kueue or Volcano. Installed classes keep their own values."""
    queues = installed_queues(site)
    if queues and config.queues == as_config(queues).queues:
        return [queue.points if queue.value is None else queue.value for queue in queues]
    return class_values(config.queue_points(site), site)


@overload
def in_force(policy: Config, settings: Settings) -> Config: ...
@overload
def in_force(policy: str, settings: Settings) -> str | Config: ...
def in_force(policy: str | Config, settings: Settings) -> str | Config:
    """What really runs: `today` and a change of settings alone keep the installed queues."""
    if settings.in_force and policy == TODAY:
        return settings.in_force.config
    if not (queues := installed_queues(settings.site)):
        return policy
    ours = as_config(queues)
    if isinstance(policy, str):
        return ours if policy == TODAY else policy
    if policy.brings_queues:
        return policy
    return policy.model_copy(update={"queues": ours.queues, "points": ours.points})


def eras(settings: Settings, jobs: Workload) -> list[Era]:
    """The present one first, and then back in time while the changes are on the jobs' clock."""
    found, until, dated = [], math.inf, jobs.submit_time[-1] >= FIRST_DATE
    while (installed := installed_of(settings)) and installed.since is not None:
        if (installed.since >= FIRST_DATE) != dated:
            break
        found.append(Era(installed.since, until, settings))
        until, settings = min(installed.since, until), _undone(settings)
    return [*found, Era(-math.inf, until, settings)]


def _undone(settings: Settings) -> Settings:
    if pool := settings.in_force:
        if not pool.earlier:
            return settings.replace(in_force=None)
        return settings.replace(
            in_force=pool.replace(**dict(pool.earlier[-1]), earlier=pool.earlier[:-1])
        )
    site = settings.cluster
    latest = site.installed
    assert latest
    # A queue that the change names may have been deleted since.
    with suppress(InputError):
        site = SiteChange({x.setting: x.was for x in latest.changed}).applied_to(site)
    before = dict(latest.earlier[-1]) if latest.earlier else {}
    installed = Installed(prefix=latest.prefix, earlier=latest.earlier[:-1], **before)
    return settings.replace(site=site.replace(installed=installed))
