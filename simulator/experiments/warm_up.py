"""The latest jobs of a history, on the cluster as the earlier ones left it.

The jobs just before them are replayed as background. The past before those is summed up, so
that its length costs a run nothing: the work that was left, and each user's decayed use.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.estimates.record import codes, groups
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.job_fields import FIELDS, MIN_GPUS
from queuetune.simulator.model.lost_runs import last_starts
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload

_FEWEST_REPLAYED = 2000
_REPLAYED_SHARE = 0.25
# What puts the jobs that were running ahead of those that were waiting.
_INSTANT = 1e-3


def warm_up_jobs(latest: int) -> int:
    """How many earlier jobs it is worth replaying before so many latest ones."""
    return max(_FEWEST_REPLAYED, round(_REPLAYED_SHARE * latest))


def warmed_up(history: Workload, latest: int, warm_up: int, settings: Settings) -> Workload:
    """The `latest` scored jobs, after at most three times `warm_up` background jobs."""
    if latest >= np.count_nonzero(~history.background):
        return history
    history = competing(history, settings.cluster)[0]
    scored = np.flatnonzero(~history.background)
    cut = int(scored[-min(latest, len(scored))])
    first = max(cut - warm_up, 0)
    jobs = history.take(slice(first, None))
    jobs = replace(jobs, background=jobs.background | (np.arange(first, len(history)) < cut))
    if first == 0 or warm_up == 0:
        return jobs
    past, now = history.take(slice(first)), float(jobs.submit_time[0])
    start = np.fmax(last_starts(past), past.submit_time)
    done = _done_by(now, past, start, settings.resolved(history))
    parts = [_left_over(past, done, now, warm_up), jobs]
    if not settings.pooled and settings.scheduler == "slurm":
        ago = np.maximum(now - start - done, 0)
        seconds = _decayed(done, ago, settings.cluster.priority.half_life)
        parts.insert(0, _payers(past, seconds, now, warm_up, settings.cluster))
    head, *others = filter(None, parts)
    return head.followed_by(*others)


def _done_by(now: float, past: Workload, start: Floats, settings: Settings) -> Floats:
    """The seconds that each job has run: as recorded, unless the cluster could not keep up.

    With no recorded starts, jobs start at once. GPU time beyond the cluster's is then a backlog,
    by which the whole record is set back.
    """
    gpus = past.gpus
    if settings.mode == "gang" and settings.too_wide != "clip":
        gpus = np.where(gpus > settings.gpus, 0, gpus)
    times = np.minimum(np.r_[start, start + past.duration, now], now)
    order = np.argsort(times, kind="stable")
    times, wanted = times[order], np.cumsum(np.r_[gpus, -gpus, 0][order])
    asked = np.r_[0, np.cumsum(np.maximum(wanted[:-1], 0) * np.diff(times))]
    excess = asked - settings.gpus * (times - times[0])
    backlog = excess[-1] - excess.min()
    reached = np.interp(asked[-1] - backlog, asked, times) if backlog > 0 else now
    return np.asarray(np.clip(reached - start, 0, past.duration))


def _left_over(past: Workload, done: Floats, now: float, most: int) -> Workload | None:
    """What remains of the jobs that had not ended. If they are many, some stand for the others."""
    left = past.duration - done
    rows = np.flatnonzero(left > _INSTANT)
    if not len(rows):
        return None
    running = done[rows] > 0
    if len(rows) > most:
        rows = np.r_[rows[running], rows[~running]]
        rows, left = _thinned(rows, left, past.gpus, most)
        running = done[rows] > 0
    jobs, done, left = past.take(rows), done[rows], left[rows]
    # A job that stands for several has a limit to match.
    limit = np.maximum(jobs.time_limit - done, _INSTANT) * (left / (jobs.duration - done))
    submit = now - _INSTANT * running
    columns = jobs.columns() | {
        "submit_time": submit,
        "duration": left,
        "work": left * jobs.speedup,
        "time_limit": limit,
        **_stand_in_columns(len(jobs)),
        # A site makes allowances for a job that really ran, and must for the rest of it too.
        "recorded_start": np.maximum(last_starts(jobs), submit),
    }
    order = np.argsort(columns["submit_time"], kind="stable")
    return Workload(**{name: x[order] for name, x in columns.items()}, speedups=past.speedups)


def _thinned(rows: Ints, left: Floats, gpus: Floats, count: int) -> tuple[Ints, Floats]:
    """The largest job of each of `count` stretches, which is given the GPU time of them all."""
    gpus = np.maximum(gpus, MIN_GPUS)
    sizes, left = left * gpus, left.copy()
    stretches = np.array_split(rows, count)
    kept = np.array([stretch[np.argmax(sizes[stretch])] for stretch in stretches])
    left[kept] = [sizes[stretch].sum() for stretch in stretches] / gpus[kept]
    return np.sort(kept), left


def _decayed(seconds: Floats, ago: Floats, half_life: float) -> Floats:
    """What fair-share still counts of so many seconds of use, which ended so long ago."""
    if not (life := half_life / math.log(2)):
        return seconds
    return np.asarray(-life * np.expm1(-seconds / life) * np.exp(-ago / life))


def _payers(past: Workload, seconds: Floats, now: float, most: int, site: Site) -> Workload:
    """A job of an instant for each way that use was charged, which carries that use.

    It has one GPU, or else one CPU, and the CPUs and memory that went with one on average.
    """
    rates = site.partitions.values()
    types = past.gpu_type if any(x.type_billing for x in rates) else np.full(len(past), "", object)
    owners = (past.user, past.account, past.qos, past.partition, types)
    payer = groups(*map(codes, owners), (past.gpus > 0).astype(np.int64))
    seconds = seconds + np.nan_to_num(past.past_use)
    units = np.where(past.gpus > 0, past.gpus, np.nan_to_num(past.cpus, nan=1))
    totals = np.maximum(np.bincount(payer, seconds * units), np.finfo(float).tiny)
    latest, size = np.zeros(len(totals), np.int64), np.ones(len(totals))
    np.maximum.at(latest, payer, np.arange(len(past)))
    if any(x.exclusive for x in rates):
        # There, one GPU would be charged as a whole node.
        size = units[latest]
        np.minimum.at(size, payer, units)
    rows = np.sort(latest[np.argsort(-totals, kind="stable")[:most]])
    jobs, count, own = past.take(rows), len(rows), payer[rows]
    nothing, unknown = np.full(count, "", object), np.full(count, np.nan)
    columns = jobs.columns() | _stand_in_columns(count)
    columns |= dict.fromkeys(("job_id", "model", "array", "after"), nothing)
    columns |= dict.fromkeys(("nodes", "array_throttle"), unknown)
    columns |= dict.fromkeys(("duration", "work"), np.full(count, _INSTANT / count))
    for name in ("cpus", "memory"):
        used = np.bincount(payer, seconds * np.nan_to_num(getattr(past, name)))
        columns[name] = FIELDS[name].where_valid((used / totals * size)[own])
    columns |= {
        "submit_time": np.full(count, now - 3 * _INSTANT),
        "gpus": size[own] * (jobs.gpus > 0),
        "gpu_type": types[rows],
        "time_limit": np.minimum(jobs.time_limit, site.least_max_wall),
        "past_use": (totals / size)[own],
    }
    return Workload(**columns, speedups=past.speedups)


def _stand_in_columns(count: int) -> dict[str, Any]:
    """For jobs that are not as they were recorded."""
    marks = dict.fromkeys(("background", "cut_short"), np.ones(count, np.bool_))
    unknown = dict.fromkeys(("recorded_start", "past_use"), np.full(count, np.nan))
    return marks | unknown | {"lost_runs": np.full(count, "", object)}
