"""How good promises would have been on a recorded history."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.words import counted
from queuetune.optimizer.site_fit.fit import fit_site
from queuetune.optimizer.site_fit.record import FEWEST_JOBS
from queuetune.scheduler.predictions.correction import LEVELS
from queuetune.scheduler.predictions.walk import Rules, Walk
from queuetune.scheduler.runs import recorded_runs
from queuetune.simulator.estimates.run_times import LEAST_EXAMPLES, SHORTEST_RUN
from queuetune.simulator.experiments.backtest_report import Backtest, report_backtest
from queuetune.simulator.model.admission import never_admitted
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.in_force import eras
from queuetune.simulator.model.lost_runs import run_by_run
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.traces import Trace, workload_of

_GROWTH = 1.2
_FIRST_SITE_FIT = 1000
_SITE_GROWTH = 3
_SITE_JOBS = 4000
_ENOUGH_JOBS = 1000


def backtest(
    workload: Workload | Trace, gpus: int | None = None, *, site: Site | None = None
) -> Backtest:
    """Predict each job from what had happened before it came, and score the later half.

    Without a `site`, sites are fitted along the history, each to the jobs before it.
    """
    settings = cluster_settings(gpus, site)
    jobs, notices = _recorded(workload_of(workload), settings)
    # Each job is played under the rules that held when it came.
    firsts = {
        int(np.argmax(held)): era.settings
        for era in reversed(eras(settings, jobs))
        if (held := era.holds_for(jobs)).any()
    }
    rules = [Rules(first, TODAY if site else "easy", then) for first, then in firsts.items()]
    if site is None:
        rules += _fitted_rules(jobs, settings)
    walk = Walk(jobs, recorded_runs(jobs), rules, _GROWTH, by_record=True)
    promised = walk.promised
    quantiles = {x: (walk.waits[:, at], walk.jcts[:, at]) for at, x in enumerate(LEVELS.tolist())}
    return report_backtest(
        jobs.gpu_jobs,
        promised,
        walk.baselines(),
        quantiles | {0.9: (promised.p90_wait, promised.p90_jct)},
        preemptible=walk.hazards.preemptible,
        gpus=settings.gpus,
        site=rules[-1].settings.site,
        notices=[*_describe_rules(jobs, rules), *notices],
    )


def cluster_settings(gpus: int | None, site: Site | None) -> Settings:
    if gpus is None and site is None:
        raise InputError(
            "Give the size of the cluster with --gpus N, or a site file with --site. "
            "`queuetune inspect` suggests a size."
        )
    given = {"gpus": gpus, "site": site and Site.of(site), "mode": "gang", "estimates": "limit"}
    return Settings.parse(given)


def _recorded(workload: Workload, settings: Settings) -> tuple[Workload, list[str]]:
    workload, notices = competing(workload, settings.cluster)
    started, has_gpus = np.isfinite(workload.recorded_start), workload.gpus > 0
    if not started.any():
        raise InputError(
            "The history has no recorded starts, so there is nothing to hold predictions against. "
            "Use one with start times, such as sacct's, or see `simulate` for simulated ones."
        )
    kept = started & (workload.gpus <= settings.gpus)
    if (scored := np.count_nonzero(kept & ~(workload.background | workload.cut_short))) < 2:
        raise InputError(
            "A backtest needs at least 2 jobs with recorded starts that fit on "
            f"{settings.gpus:,} GPUs, and the history has {scored}. "
            "Give a longer history, or more GPUs."
        )
    for left_out, why in (
        (~started & has_gpus, "have no recorded start"),
        (started & ~kept, f"need more than {settings.gpus:,} GPUs. Check the size of the cluster"),
    ):
        if left_out.any():
            notices.append(f"Left out: {left_out.sum():,} of {has_gpus.sum():,} jobs, which {why}.")
    jobs = workload.take(kept & has_gpus)
    if gone := int(np.count_nonzero(jobs.cut_short & ~jobs.background)):
        notices.append(f"Not scored: {counted(gone, 'job')} that preemption ended for good.")
    if unlimited := int(np.isnan(jobs.time_limit).sum()):
        notices.append(
            f"{unlimited:,} of {len(jobs):,} jobs have no time limit, so the other two methods "
            "borrow our run times for them."
        )
    if len(jobs) < _ENOUGH_JOBS:
        notices.append(
            f"This history is short, so expect better from one of {_ENOUGH_JOBS:,} jobs or more. "
            f"Until {LEAST_EXAMPLES} jobs have ended, predictions fall back on time limits."
        )
    return workload.take(kept), notices


def _fitted_rules(jobs: Workload, pool: Settings) -> Iterator[Rules]:
    first = _FIRST_SITE_FIT
    while first < len(jobs):
        now, earlier = jobs.submit_time[first], jobs.take(slice(max(first - _SITE_JOBS, 0), first))
        earlier = run_by_run(earlier)
        started = np.fmax(earlier.recorded_start, earlier.submit_time)
        if np.count_nonzero(started < now) >= FEWEST_JOBS:
            # All that is known of a job that still runs is how long it has run so far.
            so_far = np.maximum(now - started, SHORTEST_RUN)
            seen = np.where(started + earlier.duration < now, earlier.duration, so_far)
            earlier = replace(earlier, duration=seen, work=seen * earlier.speedup)
            site = fit_site(earlier.take(started < now), pool.gpus, until=math.inf, quick=True)
            yield Rules(first, TODAY, pool.replace(site=site))
        first *= _SITE_GROWTH


def _describe_rules(jobs: Workload, rules: list[Rules]) -> list[str]:
    given = rules[0].settings.site
    if given is None and len(rules) == 1:
        return [
            "The queue was played as one pool under EASY backfill. A site is fitted only after "
            f"{_FIRST_SITE_FIT:,} jobs."
        ]
    if given is None:
        counts = ", ".join(f"{one.first:,}" for one in rules[1:])
        return [f"A site was fitted to the jobs so far, after this many: {counts}."]
    notices, scored = ["The queue was played on the given site."], jobs.foreground.submit_time
    if given.fitted and given.fitted.until > scored[len(scored) // 2]:
        notices.append(
            "That site may have been fitted to some of the scored jobs, which would flatter the "
            "scores. Leave out --site to fit it from the past alone."
        )
    if refused := int(never_admitted(jobs.gpu_jobs, given.replace(out_of_service=0)).sum()):
        notices.append(
            f"It would never start {refused:,} of the jobs, so their waits were not played."
        )
    return notices
