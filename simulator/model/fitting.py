"""Making a workload fit the cluster that it is simulated on."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.errors import InputError
from queuetune.base.words import counted
from queuetune.simulator.model.admission import (
    never_admitted,
    requests_of,
    why_never_admitted,
    widest,
)
from queuetune.simulator.model.in_force import as_config, installed_queues
from queuetune.simulator.model.pooling import pooling_warnings
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload


def fit(workload: Workload, settings: Settings) -> tuple[Workload, list[str]]:
    """Deal with gang jobs that could never start, and say what was done."""
    workload, reserved = competing(workload, settings.cluster)
    workload, left_out = _without_misfit_background(workload, settings)
    fitted, notices = _without_misfits(workload, settings)
    pooling = pooling_warnings(fitted) if settings.pooled else []
    return fitted, [*reserved, *left_out, *notices, *pooling]


def competing(workload: Workload, site: Site) -> tuple[Workload, list[str]]:
    """Without the jobs that cannot be in an ordinary GPU job's way, and a notice if one is due."""
    apart = workload.gpus == 0
    if apart.any() and site.counted:
        others = workload.take(apart)
        asks = np.any([np.isfinite(getattr(others, name)) for name in site.counted], axis=0)
        apart[apart] = ~asks | never_admitted(others, site)
    notices = []
    if site.reservations and workload.has("reservation"):
        names = {each.name for each in site.reservations}
        inside = np.fromiter(map(names.__contains__, workload.reservation), bool, len(workload))
        if count := int(np.count_nonzero(inside & ~workload.background)):
            notices = [f"Left out {counted(count, 'job')} that ran in the site's reservations."]
        apart |= inside
    if apart.all():
        raise InputError("No job has GPUs and ran outside the site's reservations.")
    return workload.take(~apart) if apart.any() else workload, notices


def _admissible_widths(workload: Workload, settings: Settings) -> Floats:
    """The most GPUs, up to its own, that each job could get. 0 if none; NaN if it fits as it is."""
    widths, site = np.full(len(workload), np.nan), settings.cluster
    if settings.mode == "gang" and (refused := never_admitted(workload, site)).any():
        requests = requests_of(workload.take(refused), site)
        widths[refused] = list(map(cache(partial(widest, site)), requests))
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


def _narrowed(workload: Workload, gpus: Floats) -> Workload:
    speedup = workload.speedups.at(workload.model, gpus)
    narrowed = gpus < workload.gpus
    duration = np.where(narrowed, workload.work / speedup, workload.duration)
    limit = np.where(
        narrowed, workload.time_limit * duration / workload.duration, workload.time_limit
    )
    part = np.divide(gpus, workload.gpus, out=np.ones(len(gpus)), where=narrowed)
    rest = {name: getattr(workload, name) * part for name in ("cpus", "memory")}
    return replace(workload, gpus=gpus, duration=duration, time_limit=limit, **rest)
