"""Making a workload fit the cluster that it is simulated on."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.base.errors import InputError
from queuetune.base.words import counted
from queuetune.simulator.model.in_force import as_config, installed_queues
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
    fitted, notices = _without_misfits(workload, settings)
    return fitted, [*left_out, *notices, *(pooling_warnings(fitted) if settings.pooled else [])]


def never_admitted(workload: Workload, site: Site) -> Flags:
    """The jobs that the site's nodes or caps would keep waiting for ever."""
    if _is_bare(site):
        return workload.gpus > site.total_gpus
    return np.fromiter(map(_refusals(site), _requests(workload)), bool, len(workload))


def why_never_admitted(workload: Workload, row: int, site: Site) -> str:
    (request,) = _requests(workload.take(slice(row, row + 1)))
    why = _obstacle(site, request) or "it is wider than the share of its installed queue"
    return f"Job {workload.job_id[row]!r} could never start: {why}"


def _is_bare(site: Site) -> bool:
    return site.model_fields_set == {"gpus"}


# A live cluster asks about the same requests for every prediction.
@lru_cache(maxsize=4)
def _refusals(site: Site) -> Callable[[_Request], bool]:
    rules = lru_cache(_REMEMBERED_REQUESTS)(partial(job_rules, site))
    return lru_cache(_REMEMBERED_REQUESTS)(lambda request: bool(_obstacle(site, request, rules)))


def _admissible_widths(workload: Workload, settings: Settings) -> Floats:
    """The most GPUs, up to its own, that each job could get. 0 if none; NaN if it fits as it is."""
    widths, site = np.full(len(workload), np.nan), settings.cluster
    if settings.mode == "gang" and (refused := never_admitted(workload, site)).any():
        requests = _requests(workload.take(refused))
        widths[refused] = list(map(cache(partial(_widest, site)), requests))
    return np.asarray(np.fmin(widths, _installed_shares(workload, settings)))


def _installed_shares(workload: Workload, settings: Settings) -> Floats:
    """The GPUs of its queue's share, for each job that is wider, as one from before may be."""
    shares = np.full(len(workload), np.nan)
    if not (queues := installed_queues(settings.site)):
        return shares
    config, limits = as_config(queues), workload.time_limit
    most = config.most_gpus(settings.gpus)
    estimates = limits if settings.estimates == "limit" else workload.duration
    for row in np.flatnonzero(workload.gpus > min(most)):
        gpus, estimate = workload.gpus[row], estimates[row]
        size = None if math.isnan(estimate) else gpus * estimate
        queue = config.route(size, estimate if math.isnan(limits[row]) else limits[row], gpus)
        shares[row] = most[queue] if gpus > most[queue] else np.nan
    return shares


def _without_misfit_background(
    workload: Workload, settings: Settings
) -> tuple[Workload, list[str]]:
    """Nobody asked about these jobs, so one that can never start is no reason to stop."""
    if not workload.has("background"):
        return workload, []
    widths = _admissible_widths(workload.take(workload.background), settings)
    dropped = workload.background.copy()
    dropped[dropped] = widths == 0 if settings.too_wide == "clip" else ~np.isnan(widths)
    if dropped.all() or not dropped.any():
        return workload, []
    notice = f"Dropped {counted(dropped.sum(), 'job')}, unscored, that could never start."
    return workload.take(~dropped), [notice]


def _without_misfits(workload: Workload, settings: Settings) -> tuple[Workload, list[str]]:
    widths, site = _admissible_widths(workload, settings), settings.cluster
    refused, hopeless = ~np.isnan(widths), widths == 0
    if not refused.any():
        return workload, []
    why, most, remedy = (
        ("wider than the cluster", f"{settings.gpus} GPUs", "Raise --gpus")
        if settings.pooled
        else ("that no node or cap of the site admits", "what it does", "Edit the site")
    )
    jobs = f"{counted(refused.sum(), 'job')} {why}"
    helps = {"drop": not (refused | workload.background).all(), "clip": not hopeless.any()}
    if settings.too_wide == "drop" and helps["drop"]:
        return workload.take(~refused), [f"Dropped {jobs}."]
    if settings.too_wide == "clip" and helps["clip"]:
        clipped = _narrowed(workload, np.fmin(workload.gpus, widths))
        clipped = replace(clipped, nodes=np.where(refused, np.nan, workload.nodes))
        return clipped, [f"Clipped {jobs} to {most}; the same work takes longer."]
    row = int(np.argmax(hopeless if hopeless.any() else workload.gpus * refused))
    choices = " or ".join(f"--too-wide {name}" for name in helps if helps[name])
    raise InputError(
        f"{why_never_admitted(workload, row, site)} ({jobs}, in all). "
        f"{remedy}{f', or use {choices}' if choices else ''}."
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
    if not site.nodes and job.gpus > (there := site.node_groups[0].gpus):
        return f"it needs {job.gpus:g} GPUs, but the cluster has {there}"
    if not placements(site, rules.partition, job.gpu_type, job.gpus, nodes):
        spread = f" on {counted(job.nodes, 'node')}" if job.nodes else ""
        return f"it needs {job.gpus:g} GPUs{spread}, which is more than it can get of one type"
    return None


def _widest(site: Site, job: _Request) -> float:
    """The most GPUs, up to its own, that the job could have on any number of nodes. 0 if none."""
    free = job._replace(nodes=0)
    if not _obstacle(site, free):
        return job.gpus
    widths = range(1, math.ceil(job.gpus))
    return bisect_left(widths, True, key=lambda n: bool(_obstacle(site, free._replace(gpus=n))))


def _narrowed(workload: Workload, gpus: Floats) -> Workload:
    speedup = workload.speedups.at(workload.model, gpus)
    narrowed = gpus < workload.gpus
    duration = np.where(narrowed, workload.work / speedup, workload.duration)
    limit = np.where(
        narrowed, workload.time_limit * duration / workload.duration, workload.time_limit
    )
    return replace(workload, gpus=gpus, duration=duration, time_limit=limit)
