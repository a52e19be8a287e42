"""Plays a workload through a live cluster on a virtual clock, as an obedient outside scheduler.

It keeps its own account of each job's true progress. The cluster is told only what a real
scheduler could tell it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec, Source
from queuetune.scheduler.job import Job, JobRequest, Report
from queuetune.scheduler.mirror.reports import take_report
from queuetune.simulator.estimates.initial import initial_estimates
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_SOURCES: dict[str | None, Source] = {"limit": "limit", "history": "history", "learned": "learned"}


@dataclass
class _Truth:
    work: float
    full_rate: float
    done: float = 0.0
    debt: float = 0.0
    rate: float = 0.0
    since: float = 0.0
    end: float = math.inf


@dataclass(frozen=True)
class Replay:
    cluster: Cluster
    jobs: list[Job]

    @property
    def finish(self) -> Floats:
        return np.array([job.state.ended for job in self.jobs])

    @property
    def promised(self) -> Floats:
        return np.array([job.state.promise and job.state.promise.finish for job in self.jobs])

    @property
    def p90(self) -> Floats:
        return np.array([job.state.promise and job.state.promise.p90_finish for job in self.jobs])


def cluster_spec(workload: Workload, settings: Settings, config: Config) -> ClusterSpec:
    settings = settings.resolved(workload)
    assert settings.mode
    return ClusterSpec(
        gpus=settings.gpus,
        mode=settings.mode,
        config=config,
        speedups=dict(workload.speedups),
        estimates=_SOURCES.get(settings.estimates, "stated"),
        predict_on=_SOURCES.get(settings.predict_on, "stated"),
        restart_cost=settings.restart_cost,
        checkpoint_interval=settings.checkpoint_interval,
    )


def requests(workload: Workload, settings: Settings) -> list[JobRequest]:
    """What users would submit: a duration only where the settings give the scheduler one."""
    settings = settings.resolved(workload)
    stated = np.full(len(workload), np.nan)
    for source in (settings.estimates, settings.predict_on):
        if source not in ("exact", "noisy"):
            continue
        ones = np.ones(len(workload))
        stated = initial_estimates(source, workload, settings, workload.duration, ones)
    return [
        JobRequest(
            gpus=workload.gpus[row],
            duration=None if np.isnan(stated[row]) else stated[row],
            time_limit=None if np.isnan(workload.time_limit[row]) else workload.time_limit[row],
            model=workload.model[row],
            user=workload.user[row],
            name=workload.name[row],
        )
        for row in range(len(workload))
    ]


def replay(
    workload: Workload,
    settings: Settings,
    spec: ClusterSpec,
    after_each_instant: Callable[[Cluster], Cluster] = lambda cluster: cluster,
) -> Replay:
    """`after_each_instant` may look at the cluster, or put another in its place."""
    cluster, asked = Cluster("replay", spec), requests(workload, settings)
    submit = [*workload.submit_time.tolist(), math.inf]
    truths: list[_Truth] = []
    ended: dict[int, Job] = {}
    while len(ended) < len(workload):
        ends = {id_: truths[id_ - 1].end for id_ in cluster.engaged}
        now, arrival = min(ends.values(), default=math.inf), submit[len(truths)]
        if arrival <= now + _tolerance(now):
            now = arrival
        assert math.isfinite(now), "jobs wait, but nothing runs"
        cluster.advance(now)
        for id_ in sorted(id_ for id_, end in ends.items() if end <= now + _tolerance(now)):
            ended[id_] = cluster.jobs[id_]
            take_report(cluster, ended[id_], Report(event="finished"))
        while submit[len(truths)] <= now:
            row = len(truths)
            cluster.submit(asked[row])
            rate = 1.0 if spec.mode == "gang" else workload.speedup[row]
            truths.append(_Truth(workload.duration[row] * rate, rate))
        moves = [job for job in cluster.engaged.values() if job.state.allocation != job.state.held]
        for job in sorted(moves, key=lambda job: job.state.allocation - job.state.held):
            gpus = job.state.allocation
            _run_on(truths[job.id - 1], gpus, job.spec.model, now, spec)
            report = Report(event="started", gpus=gpus) if gpus else Report(event="stopped")
            take_report(cluster, job, report)
        cluster = after_each_instant(cluster)
    return Replay(cluster, [ended[id_] for id_ in sorted(ended)])


def _tolerance(time: float) -> float:
    return 1e-9 + 1e-13 * time


def _run_on(truth: _Truth, gpus: float, model: str, now: float, spec: ClusterSpec) -> None:
    worked = truth.rate * (now - truth.since)
    paid = min(worked, truth.debt)
    truth.debt, truth.done, truth.since = truth.debt - paid, truth.done + worked - paid, now
    if gpus:
        truth.rate = 1.0 if spec.mode == "gang" else spec.speedup(model, gpus)
        truth.end = now + (truth.work - truth.done + truth.debt) / truth.rate
        return
    truth.rate, truth.end = 0.0, math.inf
    truth.debt += spec.restart_cost * truth.full_rate
    if spec.checkpoint_interval:
        chunk = spec.checkpoint_interval * truth.full_rate
        truth.done = min(truth.done, math.floor(truth.done / chunk + 1e-9) * chunk)
