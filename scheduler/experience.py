"""A cluster's finished jobs, as a workload to search on."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast
from urllib.parse import quote

import numpy as np

from queuetune.scheduler.cluster_spec import ClusterSpec, Source
from queuetune.scheduler.job import MIN_RUN_SECONDS, Job
from queuetune.simulator.model.job_requests import workload_asking
from queuetune.simulator.model.lost_runs import as_text
from queuetune.simulator.model.names import MAX_SECONDS, Estimates
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_NEGLIGIBLE_ERROR = 0.01
_MAX_SIGMA = 5.0
_MAX_DRAW = 10.0
# Schedulers give whole seconds, and may free a job's GPUs before they record its end.
_OVERLAP_SECONDS = 60.0


def as_workload(
    spec: ClusterSpec, jobs: Sequence[Job], startup: float
) -> tuple[Workload, Settings]:
    """True run times, with the errors that the jobs' own estimates had."""
    durations = np.array(list(map(_last_run, jobs)))
    errors = np.log(np.array([job.stated_duration for job in jobs], float) / durations)
    stated = np.isfinite(errors)
    sigma = min(float(np.sqrt(np.mean(errors[stated] ** 2))), _MAX_SIGMA) if stated.any() else 0.0
    noisy = sigma > _NEGLIGIBLE_ERROR

    def estimates(source: Source, otherwise: Estimates) -> Estimates:
        if source != "stated":
            return cast(Estimates, source)
        if stated[[job.spec.gpus > 0 for job in jobs]].mean() < 0.5:
            return otherwise
        return "noisy" if noisy else "exact"

    workload = workload_asking(
        [job.spec for job in jobs],
        **_links(jobs),
        model=[job.spec.model for job in jobs],
        duration=np.minimum(durations + startup, MAX_SECONDS),
        recorded_start=np.array([job.state.started for job in jobs], float),
        reservation=[job.spec.reservation for job in jobs],
        cut_short=[job.cut_short for job in jobs],
        lost_runs=list(map(_lost_runs, jobs)),
        priority=np.array([job.state.priority for job in jobs], float),
        # With these draws, noisy estimates are the very ones that were submitted.
        noise=np.clip(errors / sigma, -_MAX_DRAW, _MAX_DRAW) if noisy else None,
        speedups=spec.curves,
    )
    settings = spec.settings.replace(
        site=spec.site and spec.rules,
        estimates=estimates(spec.estimates, "limit"),
        predict_on=estimates(spec.predict_on, "learned"),
        restart_cost=min(spec.restart_cost + startup, MAX_SECONDS),
        too_wide="drop",
        **({"sigma": sigma, "noise_model": "median"} if noisy else {}),
    )
    return workload, settings


def _last_run(job: Job) -> float:
    if not job.cut_short:
        return job.duration
    start, end = job.spans[-1]
    return max(end - start, MIN_RUN_SECONDS)


def _lost_runs(job: Job) -> str:
    if not job.state.lost_runs:
        return ""
    runs = pairwise(job.spans)
    return as_text((end - start, max(again - end, 0)) for (start, end), (again, _) in runs)


def _links(jobs: Sequence[Job]) -> dict[str, list[Any]]:
    """The jobs' names, the ties between them, and when those let each job join its queue."""
    names = {job.id: str(job.spec.key if job.state.watched else job.id) for job in jobs}
    ends: dict[str, float] = {}
    for job in jobs:
        if job.state.watched and not job.state.superseded:
            for name in filter(None, (job.spec.key, job.spec.array)):
                ends[name] = max(ends.get(name, 0), job.state.ended or 0)
    arrivals, awaited = [], []
    for job in jobs:
        spec, start = job.spec, job.state.started or 0
        # A dependency that the job did not wait for had been lifted.
        heeded = [name for name in spec.after if ends.get(name, 0) <= start + _OVERLAP_SECONDS]
        awaited.append([*(names[id_] for id_ in spec.dependencies if id_ in names), *heeded])
        released = job.state.released
        if released is None or job.state.resubmitted is not None:
            released = spec.submitted
        arrivals.append(max([released, *(min(ends.get(name, 0), start) for name in heeded)]))
    listed = {name: _listable(name) for some in awaited for name in some}
    # A task that was running when it was first seen never showed its array's throttle.
    throttles = {job.spec.array: job.spec.array_throttle for job in jobs if job.spec.array_throttle}
    return {
        "job_id": [listed.get(name, name) for name in names.values()],
        "submit_time": arrivals,
        "after": [",".join(listed[name] for name in some) for some in awaited],
        "array": [listed.get(job.spec.array or "", job.spec.array) for job in jobs],
        "array_throttle": [throttles.get(job.spec.array) for job in jobs],
    }


def _listable(name: str) -> str:
    """Without the characters that part the ids in a trace's `after`."""
    return re.sub(r"[\s,;|]", lambda found: quote(found[0]), name)
