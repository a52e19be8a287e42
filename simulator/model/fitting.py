"""Making a workload fit the cluster that it is simulated on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.base.errors import InputError
from queuetune.simulator.model.pooling import pooling_warnings
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import (
    JobRules,
    job_rules,
    placements,
    usable_groups,
)
from queuetune.simulator.model.sites.team_rules import node_type, team_obstacle
from queuetune.simulator.model.workload import Workload

_REMEMBERED_REQUESTS = 20_000


class _Request(NamedTuple):
    user: str
    account: str
    qos: str
    partition: str
    gpu_type: str
    gpus: float
    nodes: float
    """0 if the job does not say."""


def fit(workload: Workload, settings: Settings) -> tuple[Workload, list[str]]:
    """Deal with gang jobs that could never start, and say what was done."""
    workload, left_out = _without_misfit_background(workload, settings)
    if settings.site:
        fitted, notices = _fit_site(workload, settings, settings.site)
        return fitted, [*left_out, *notices]
    fitted, notices = _fit_pool(workload, settings)
    return fitted, [*left_out, *notices, *pooling_warnings(fitted)]


def never_admitted(workload: Workload, site: Site) -> Flags:
    """The jobs that the site's nodes or caps would keep waiting for ever."""
    return np.fromiter(map(_refusals(site), _requests(workload)), bool, len(workload))


# A live cluster asks about the same requests for every prediction.
@lru_cache(maxsize=4)
def _refusals(site: Site) -> Callable[[_Request], bool]:
    rules = lru_cache(_REMEMBERED_REQUESTS)(partial(job_rules, site))
    return lru_cache(_REMEMBERED_REQUESTS)(lambda request: bool(_obstacle(site, request, rules)))


def _without_misfit_background(
    workload: Workload, settings: Settings
) -> tuple[Workload, list[str]]:
    """Nobody asked about these jobs, so one that can never start is no reason to stop."""
    if settings.mode == "elastic" or not workload.has("background"):
        return workload, []
    jobs, site, clips = (
        workload.take(workload.background),
        settings.site,
        settings.too_wide == "clip",
    )
    refused = never_admitted(jobs, site) if site else (jobs.gpus > settings.gpus) & (not clips)
    if site and clips and refused.any():
        requests = _requests(jobs.take(refused))
        widths = {request: _widest(site, request) for request in set(requests)}
        refused[refused.nonzero()] = [not widths[request] for request in requests]
    kept = ~workload.background
    kept[workload.background] = ~refused
    if kept.all() or not kept.any():
        return workload, []
    return workload.take(kept), [f"Dropped {_count(refused)}, unscored, that could never start."]


def _fit_pool(workload: Workload, settings: Settings) -> tuple[Workload, list[str]]:
    wide = workload.gpus > settings.gpus
    if settings.mode == "elastic" or not wide.any():
        return workload, []
    widest = int(np.argmax(workload.gpus))
    jobs = f"{_count(wide)} wider than the cluster"
    if settings.too_wide == "clip":
        clipped = _narrowed(workload, np.minimum(workload.gpus, settings.gpus))
        return clipped, [f"Clipped {jobs} to {settings.gpus} GPUs; the same work takes longer."]
    some_fit = not (wide | workload.background).all()
    if settings.too_wide == "drop" and some_fit:
        return workload.take(~wide), [f"Dropped {jobs}."]
    remedy = "--too-wide drop or --too-wide clip" if some_fit else "--too-wide clip"
    raise InputError(
        f"Job {workload.job_id[widest]!r} needs {workload.gpus[widest]:g} GPUs, but the cluster "
        f"has {settings.gpus}, so it could never start ({jobs} in all). "
        f"Raise --gpus, or use {remedy}."
    )


def _fit_site(workload: Workload, settings: Settings, site: Site) -> tuple[Workload, list[str]]:
    refused = never_admitted(workload, site)
    if not refused.any():
        return workload, []
    jobs = f"{_count(refused)} that no node or cap of the site admits"
    some_fit = not (refused | workload.background).all()
    if settings.too_wide == "drop" and some_fit:
        return workload.take(~refused), [f"Dropped {jobs}."]
    requests, rows = _requests(workload), np.flatnonzero(refused)
    widths = {request: _widest(site, request) for request in {requests[row] for row in rows}}
    hopeless = [row for row in rows if not widths[requests[row]]]
    if settings.too_wide == "clip" and not hopeless:
        gpus = workload.gpus.copy()
        gpus[rows] = [widths[requests[row]] for row in rows]
        clipped = replace(
            _narrowed(workload, gpus), nodes=np.where(refused, np.nan, workload.nodes)
        )
        return clipped, [f"Clipped {jobs} to what it does; the same work takes longer."]
    row = hopeless[0] if hopeless else rows[0]
    choices = [name for name, helps in (("drop", some_fit), ("clip", not hopeless)) if helps]
    remedy = " or ".join(f"--too-wide {name}" for name in choices)
    raise InputError(
        f"Job {workload.job_id[row]!r} could never start: {_obstacle(site, requests[row])} "
        f"({jobs}, in all). Edit the site{f', or use {remedy}' if remedy else ''}."
    )


def _requests(jobs: Workload) -> list[_Request]:
    texts = (jobs.user, jobs.account, jobs.qos, jobs.partition, jobs.gpu_type)
    numbers = (jobs.gpus.tolist(), np.nan_to_num(jobs.nodes).tolist())
    return list(map(_Request._make, zip(*texts, *numbers, strict=True)))


def _obstacle(
    site: Site, job: _Request, rules_of: Callable[..., JobRules] | None = None
) -> str | None:
    nodes = job.nodes or math.nan
    if reason := team_obstacle(site, job.account, job.user, job.gpu_type, job.gpus, nodes):
        return reason
    job = job._replace(gpu_type=node_type(site, job.gpu_type))
    rules = (rules_of or partial(job_rules, site))(job.user, job.account, job.qos, job.partition)
    if job.gpus > rules.most_gpus:
        return f"it needs {job.gpus:g} GPUs, but its caps allow {rules.most_gpus:g}"
    if not usable_groups(site, rules.partition, ""):
        return f"no node is in its partition, {rules.partition!r}"
    if not usable_groups(site, rules.partition, job.gpu_type):
        return f"no node that it may use has its GPU type, {job.gpu_type!r}"
    if not placements(site, rules.partition, job.gpu_type, job.gpus, nodes):
        spread = (
            f" on {job.nodes:g} node{'s' * (job.nodes > 1)}" if job.nodes and site.nodes else ""
        )
        return f"it needs {job.gpus:g} GPUs{spread}, which is more than it can get of one type"
    return None


def _widest(site: Site, job: _Request) -> float:
    """The most GPUs, up to its own, that the job could have on any number of nodes. 0 if none."""
    free = job._replace(nodes=0)
    if not _obstacle(site, free):
        return job.gpus
    admitted, refused = 0, math.ceil(job.gpus)
    while refused - admitted > 1:
        middle = (admitted + refused) // 2
        if _obstacle(site, free._replace(gpus=middle)):
            refused = middle
        else:
            admitted = middle
    return admitted


def _narrowed(workload: Workload, gpus: Floats) -> Workload:
    speedup = workload.speedups.at(workload.model, gpus)
    narrowed = gpus < workload.gpus
    duration = np.where(narrowed, workload.work / speedup, workload.duration)
    limit = np.where(
        narrowed, workload.time_limit * duration / workload.duration, workload.time_limit
    )
    return replace(workload, gpus=gpus, duration=duration, time_limit=limit)


def _count(jobs: Flags) -> str:
    return f"{jobs.sum():,} job{'s' if jobs.sum() > 1 else ''}"
