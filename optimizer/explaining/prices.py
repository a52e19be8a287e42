"""What the things that no setting changes cost in waiting, by simulating the site without them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.base.errors import InputError, TooSlowError
from queuetune.base.words import counted
from queuetune.optimizer.explaining.explanation import Explanation, Price
from queuetune.optimizer.site_fit.layouts import are_alike
from queuetune.simulator.analysis.gains import paired_gains
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.checking import trust_of
from queuetune.simulator.experiments.replicas import REPLICAS, Replicas
from queuetune.simulator.experiments.warm_up import warm_up_jobs, warmed_up
from queuetune.simulator.model.names import MAX_CPUS, TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

_LATEST_JOBS = (30_000, 8_000, 2_000)
"""Each is tried until one replay is quick enough."""
_WORTH_PRICING = 0.05
_TOO_SLOW = "Nothing is priced, because this site is too slow to simulate with these jobs."


class Pricing(NamedTuple):
    prices: tuple[Price, ...]
    note: str
    trust: Trust | None = None


def price(jobs: Workload, site: Site, assumed: Site, explanation: Explanation) -> Pricing:
    """Trust is in `site` as it was given. `assumed` also has the outages that a fit missed."""
    try:
        simulator, run = _affordable(jobs, site)
    except TooSlowError:
        return Pricing((), _TOO_SLOW)
    except InputError as error:
        return Pricing((), f"Nothing is priced, because the site cannot replay these jobs. {error}")
    trust = trust_of(run, simulator.settings)
    if trust.verdict not in ("good", "fair"):
        note = (
            "Nothing is priced, because the model does not reproduce the recorded waits closely "
            "enough. The causes do not depend on that, since they come from the record."
        )
        return Pricing((), note, trust)
    replayed = simulator.workload
    if not (cases := list(_cases(replayed, assumed, explanation))):
        return Pricing((), "Time limits, outages and scattered GPUs leave nothing to price.", trust)
    try:
        today = _replays(replayed, assumed)
        gains = [paired_gains(today, _replays(*case[2:]), ["avg_wait"]) for case in cases]
    except TooSlowError:
        return Pricing((), _TOO_SLOW, trust)
    prices = tuple(
        Price(name=name, words=words, wait=gain["avg_wait"])
        for (name, words, *_), gain in zip(cases, gains, strict=True)
        if gain
    )
    which = "the latest " * (simulator.scored_count < explanation.jobs)
    note = (
        f"Simulated on {which}{counted(simulator.scored_count, 'job')}, {REPLICAS} times each way, "
        f"with a model whose match to the record is {trust.verdict}. Ranges are 95% intervals."
    )
    return Pricing(prices, note, trust)


def _settings(site: Site) -> Settings:
    return Settings(gpus=site.total_gpus, site=site, too_wide="drop", predict_on="exact")


def _affordable(jobs: Workload, site: Site) -> tuple[Simulator, Run]:
    settings, scored = _settings(site), np.flatnonzero(~jobs.background)
    # `warmed_up` shortens the past only if it has some scored jobs to leave out.
    whole = replace(jobs, background=jobs.background & (np.arange(len(jobs)) > scored[0]))
    for most in dict.fromkeys(min(count, len(scored)) for count in _LATEST_JOBS):
        simulator = Simulator(warmed_up(whole, most, warm_up_jobs(most), settings), settings)
        try:
            return simulator, simulator.run(TODAY, False, budgets.CLOSE)
        except TooSlowError:
            continue
    raise TooSlowError(_TOO_SLOW)


def _cases(
    jobs: Workload, site: Site, explanation: Explanation
) -> Iterator[tuple[Any, str, Workload, Site]]:
    if (overstated := jobs.time_limit > jobs.duration).any():
        exact = replace(jobs, time_limit=np.where(overstated, jobs.duration, jobs.time_limit))
        yield "limits", "If every time limit were exact", exact, site
    large = {cause for cause, share in explanation.shares.items() if share >= _WORTH_PRICING}
    if "outage" in large and site.outages:
        yield "outages", "With no outages", jobs, site.replace(outages=())
    if "fragmented" in large and explanation.stranded_gpus:
        ample = [group.replace(cpus=MAX_CPUS, memory=None) for group in site.nodes]
        words = "If no job lacked CPUs or memory"
        yield "stranding", words, jobs, site.replace(nodes=ample)
    elif "fragmented" in large and are_alike(site.nodes) and not site.reservations:
        pool = site.replace(nodes=(), gpus=site.total_gpus)
        yield "fragmentation", "If any job could use GPUs on any nodes", jobs, pool


def _replays(jobs: Workload, site: Site) -> list[Run]:
    replicas = Replicas(Simulator(jobs, _settings(site)))
    return on_all_cores(lambda x: x.run(TODAY, False, budgets.THOROUGH), replicas.simulators)
