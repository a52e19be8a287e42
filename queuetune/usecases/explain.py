"""Why jobs waited, from a history's record."""

import math
from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.words import counted
from queuetune.optimizer.explaining.assumed_site import site_in_the_record, with_later_outages
from queuetune.optimizer.explaining.explanation import Explanation
from queuetune.optimizer.explaining.figures import Figures, submitted
from queuetune.optimizer.explaining.levers import levers
from queuetune.optimizer.explaining.sentences import is_negligible, lead, share
from queuetune.simulator.analysis.metric_names import SHORT_LIMIT
from queuetune.simulator.analysis.trust import recorded_era
from queuetune.simulator.analysis.waiting.causes import WaitCauses
from queuetune.simulator.analysis.waiting.schedule import Schedule
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.lost_runs import run_by_run
from queuetune.simulator.model.names import FIT, MAX_SECONDS, NO_SITE
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.traces import Trace, workload_of

__all__ = ["Explanation", "can_explain", "explain", "explain_under"]

_NO_MODEL = (
    "With a site that reproduces the recorded waits, such as that of `--site fit`, this also says "
    "what overstated time limits and outages cost."
)
_WORTH_A_NOTICE = 0.01


def explain(
    workload: Workload | Trace,
    gpus: int | None = None,
    *,
    site: Site | str | None = None,
    short: float = SHORT_LIMIT,
    since: float | None = None,
    priced: bool = True,
) -> Explanation:
    """Give each second of each recorded wait to the first cause that held then.

    `site` may also be "fit" or "none". With neither it nor `gpus`, the size is the suggested one.
    With `since`, only the jobs submitted from then are explained, and earlier ones hold GPUs.
    If `priced`, a site that can be trusted is also simulated, for what no setting changes.
    """
    everyone = workload_of(workload)
    if not 0 < short <= MAX_SECONDS:
        raise InputError("The limit of a short job must be a time above 0, such as 2h.")
    everyone = _explained_from(everyone, since)
    known = np.isfinite(everyone.recorded_start)
    jobs, notices = run_by_run(everyone if known.all() else everyone.take(known)), []
    if missing := int(np.count_nonzero(~known & (everyone.gpus > 0))):
        notices.append(f"Left out {counted(missing, 'job')} with no recorded start.")
    if (given := _site_of(site, gpus, workload_of(workload))) is not None:
        assumed = with_later_outages(given, jobs.gpu_jobs)
    else:
        if gpus is None:
            gpus = (workload if isinstance(workload, Trace) else Trace(jobs)).summary().gpus
            notices.append(
                f"The cluster is taken to have {counted(gpus, 'GPU')}, as the history suggests. "
                "If it has more, give its size: they would have stood idle."
            )
        assumed, about = site_in_the_record(jobs.gpu_jobs, gpus)
        notices += about
    jobs, apart = competing(jobs, assumed)
    causes = WaitCauses(Schedule.recorded(jobs, assumed), assumed)
    found = Figures(causes, assumed, ~jobs.background).explanation(short)
    if priced and not is_negligible(found):
        found = _priced(found, everyone, given, assumed)
    return found.replace(
        sentences=lead(found),
        levers=levers(found, given),
        notices=(*_disagreements(causes, assumed, bool(given)), *notices, *apart),
    )


def explain_under(jobs: Workload, settings: Settings, *, priced: bool = False) -> Explanation:
    """Of the jobs since the latest installed change; or with too few, of those before it."""
    era = recorded_era(jobs, settings)
    jobs = replace(jobs, background=jobs.background | ~era.holds_for(jobs))
    return explain(jobs, settings.gpus, site=era.settings.site, priced=priced)


def can_explain(jobs: Workload) -> bool:
    return bool((np.isfinite(jobs.recorded_start) & ~jobs.background).any())


def _explained_from(jobs: Workload, since: float | None) -> Workload:
    """With the earlier jobs as background."""
    if not can_explain(jobs):
        raise InputError(
            "The history has no recorded starts, so it does not show how long jobs waited, or why. "
            "Use one with start times, such as sacct's, or name their column with "
            "--map start_time=COLUMN."
        )
    if since is None:
        return jobs
    jobs = replace(jobs, background=jobs.background | (submitted(jobs) < since))
    if math.isnan(since) or not can_explain(jobs):
        raise InputError(f"No job with a recorded start was submitted from {since:.10g} on.")
    return jobs


def _site_of(site: Site | str | None, gpus: int | None, jobs: Workload) -> Site | None:
    if site is None or site == NO_SITE:
        Settings.parse({"gpus": 1 if gpus is None else gpus})
        return None
    if site == FIT:
        from queuetune.usecases.settings import settings_for

        return settings_for(
            {"site": FIT} | ({} if gpus is None else {"gpus": gpus}), lambda: jobs
        ).site
    return Settings.parse({"gpus": gpus, "site": Site.of(site)}).site


def _priced(found: Explanation, jobs: Workload, site: Site | None, assumed: Site) -> Explanation:
    if site is None:
        return found.replace(pricing=_NO_MODEL)
    # Only this needs the compiler, which takes a second to load.
    from queuetune.optimizer.explaining.prices import price

    prices, note, trust = price(jobs, site, assumed, found)
    return found.replace(prices=prices, pricing=note, trust=trust)


def _disagreements(causes: WaitCauses, site: Site, given: bool) -> list[str]:
    """Where the record shows what the site does not allow, so that its causes are in doubt."""
    schedule, notices = causes.schedule, []
    first, last = schedule.start.min(keepdims=True), schedule.end.max(keepdims=True)
    overfull = schedule.in_use.above(site.total_gpus).seconds(first, last)[0]
    if overfull > _WORTH_A_NOTICE * (span := (last - first)[0]):
        notices.append(
            f"For {share(overfull / span)} of the time, the record has more than the cluster's "
            f"{counted(site.total_gpus, 'GPU')} in use, and up to {schedule.in_use.peak:,.0f}. "
            "That time counts as full. Check the size."
        )
    if misfits := int(causes.misfits.sum()):
        notices.append(
            f"The cluster as given could never hold {counted(misfits, 'job')} that ran. "
            f"Check its {'nodes, partitions and GPU types' if site.nodes else 'size'}."
        )
    for words, count in causes.breaches.most_common(3):
        if given and count > _WORTH_A_NOTICE * len(schedule.start):
            notices.append(
                f"The record shows {counted(count, 'job')} starting beyond {words}. If that did "
                "not hold all the time or for everyone, it gets too much of the blame."
            )
    return notices
