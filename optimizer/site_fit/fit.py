"""The few site-wide numbers that best reproduce a history's waits."""

import math
from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.optimizer.site_fit.near_fits import near_fits
from queuetune.optimizer.site_fit.record import FEWEST_JOBS, Record, fitted_part
from queuetune.optimizer.site_fit.search import Search
from queuetune.optimizer.site_fit.turning_point import recent_fit
from queuetune.simulator.model.lost_runs import run_by_run
from queuetune.simulator.model.sites.site import Fitted, NearFit, Site
from queuetune.simulator.model.workload import Workload

_MOST_JOBS = 15_000
_EFFORT = 2_000_000_000
_QUICK_EFFORT = 200_000_000


def fit_site(
    workload: Workload, gpus: int | None = None, *, until: float | None = None, quick: bool = False
) -> Site:
    """Fit to the jobs submitted before `until`: by default the earlier half.

    Later jobs' starts are never looked at. Only their requests and run times are, so that the
    site admits them and has the GPUs to keep up.
    """
    # A fitted site counts only GPUs, and preempts nobody.
    workload = run_by_run(workload.gpu_jobs)
    rows, until = fitted_part(workload, gpus, until)
    if len(rows) < FEWEST_JOBS:
        raise InputError(_explain_too_few(workload, len(rows), gpus))
    effort, possible = _QUICK_EFFORT if quick else _EFFORT, workload.gpus <= (gpus or math.inf)
    search = Search(_record_of(workload.take(rows)), workload.take(possible), gpus, effort)
    best, since = search.run(), None
    if recent := recent_fit(search, best):
        search, best = recent
        since = float(search.record.jobs.submit_time[search.record.first])
    near = near_fits(search, best)
    others = tuple(NearFit(priority=x.site.priority, backfill=x.backfill) for x in near)
    return best.site_beside(*near).replace(
        fitted=Fitted(since=since, until=until, near_fits=others)
    )


def _record_of(seen: Workload) -> Record:
    """Its latest jobs, and none from before the period that the history covers in full."""
    first = np.clip(seen.window.start, len(seen) - _MOST_JOBS, len(seen) - FEWEST_JOBS)
    # A job that had not ended is not scored elsewhere, but its wait is as real as any.
    return Record(replace(seen, background=np.zeros(len(seen), np.bool_))).since(int(first))


def _explain_too_few(workload: Workload, count: int, gpus: int | None) -> str:
    if not np.isfinite(workload.recorded_start).any():
        return (
            "The history has no recorded starts, so no site can be fitted to it. Use one with "
            "start times, such as sacct's, or read the scheduler's settings with `site read`."
        )
    fitting = f" that fit on {gpus} GPUs" if gpus and workload.gpus.max() > gpus else ""
    return (
        f"A fit needs {FEWEST_JOBS} jobs with recorded starts, but the part of the history that it "
        f"may see has {count}{fitting}. Give a longer history, or `site fit` a later --until."
    )
